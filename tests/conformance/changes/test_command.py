import pytest

from tests.conformance.changes.command import main, report
from tests.conformance.changes.compare import FAILS, NOT_JUDGED, PASSES, Comparison
from tests.conformance.changes.generator import FAMILIES, generate
from tests.conformance.changes.recording import COMMITTED, Change, Run, Timing, load
from tests.support.cli import run


def answered(exit_code, *stalled):
    runs = [Run(Timing(0, 0), ["stuck"] * each, {}) for each in stalled]
    return Comparison(Change(1, "drains", [], [], [], runs), exit_code)


REPORTS = {
    "all agree": ([answered(PASSES, False), answered(FAILS, True)], True),
    "a stall in one run is passed": ([answered(PASSES, False, True, False)], False),
    "a stall in one run is failed": ([answered(FAILS, False, True, False)], True),
    "1 of 100 fails": ([answered(FAILS, False)] + [answered(PASSES, False)] * 99, True),
    "1 of 99 fails": ([answered(FAILS, False)] + [answered(PASSES, False)] * 98, False),
    "not judged": ([answered(NOT_JUDGED, True)], True),
    "bad input": ([answered(2, True)], False),
}


@pytest.mark.parametrize(("comparisons", "good"), REPORTS.values(), ids=REPORTS)
def test_the_bar(comparisons, good):
    assert report(comparisons) == good


def test_a_seed_names_one_change():
    cases = [generate(seed) for seed in range(200)]
    assert cases == [generate(seed) for seed in range(200)]
    assert {case.family for case in cases} == set(FAMILIES)


def test_a_written_case_can_be_simulated(tmp_path, capsys):
    seed = next(change.seed for change in load(COMMITTED) if change.family == "drains")
    options = ["--from", str(COMMITTED), "--seeds", str(seed), "--write", str(tmp_path)]
    assert main([*options, "--record-only"]) == 0

    _, *arguments = capsys.readouterr().out.splitlines()[0].split()
    assert run(*arguments).exit_code in (PASSES, FAILS)
