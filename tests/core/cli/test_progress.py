"""Progress and the answer so far: on a terminal, in a log, and after Ctrl-C."""

import json
import re
import signal
import sys

import pytest

from benchmarks.speed.helm_cluster import write_input
from scheduler_core.cli import progress, terminal
from tests.support.builders.rebalance import LOPSIDED
from tests.support.cli import CLUSTER, HOSTILE, SHOWN, on_terminal, run, unstyled

# The real command, with a search that goes on until it is interrupted.
ENDLESS = f"""
import signal, time
from scheduler_core.analysis.capacity import spare
from scheduler_core.cli import app

def search(trials, question):
    trials.report(2, 5)
    trials.so_far({HOSTILE!r})
    time.sleep(60)

spare.find_spare = search
# A job in the background inherits an ignored SIGINT.
signal.signal(signal.SIGINT, signal.default_int_handler)
app()
"""
ERASE_LINE, SHOW_CURSOR = "\x1b[2K", "\x1b[?25h"


def test_a_terminal_shows_the_answer_so_far_and_ctrl_c_leaves_it(dump):
    interrupted = []

    def watch(child, shown):
        if b"not final" in shown and not interrupted:
            interrupted.append(child)
            child.send_signal(signal.SIGINT)

    argv = "simulate", "spare", "-f", dump(*CLUSTER), "-o", "json"
    command = [sys.executable, "-c", ENDLESS]
    shown, output = on_terminal(*argv, stream="stderr", command=command, watch=watch)
    during, _, after = unstyled(shown).rpartition(ERASE_LINE)
    assert re.search(rf"Simulating: 40%.*\r\nSo far \(not final\): {re.escape(SHOWN)}", during)
    assert after == f"Interrupted. So far (not final): {SHOWN}\r\n"
    assert shown.rindex(SHOW_CURSOR) > shown.rindex("\x1b[?25l")
    assert "\x1b[2J" not in shown
    assert (output, interrupted[0].returncode) == ("", 130)


def test_a_log_gets_a_line_now_and_then_and_each_answer_once(monkeypatch, capsys):
    second = 0
    monkeypatch.setattr(progress, "monotonic", lambda: second)
    with progress.progress("Simulating") as report:
        count = report.counting("Simulating: {share:.0%}")
        for second in range(50):
            count(second, 50)
            if second in (3, 7, 40):
                report.so_far(HOSTILE if second == 40 else f"At least {second} fit.")
    written = capsys.readouterr()
    assert written.out == ""
    assert written.err.splitlines() == [
        "Simulating: 30% (15 s)",
        "So far (not final): At least 7 fit.",
        "Simulating: 60% (30 s)",
        "Simulating: 90% (45 s)",
        f"So far (not final): {SHOWN}",
    ]


def test_a_log_that_cannot_be_written_does_not_stop_the_work(monkeypatch):
    def full(text):
        raise OSError("No space left on device")

    monkeypatch.setattr(progress, "LOG_EVERY_SECONDS", 0)
    monkeypatch.setattr(progress, "warn", full)
    with progress.progress("Simulating") as report:
        report.so_far("One fits.")
    assert report.answer == "One fits."


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("progress") / "input"
    write_input(folder, 3, seed=1)
    (folder / "lopsided.json").write_text(json.dumps({"kind": "List", "items": LOPSIDED}))
    return folder


@pytest.mark.parametrize(
    ("command", "answer"),
    [
        ("simulate resilience -f cluster.json", "lost"),
        ("simulate --drain n2 -f cluster.json", "Nothing failed in 1 order"),
        ("simulate --drain n0 -f cluster.json", "It fails in 1 of 1 order"),
        ("simulate replay --preset bin-packing -f cluster.json", "current"),
        ("explain --pending -f cluster.json -f stuck.json", "no place for at least 3 pods"),
        ("explain too-large-0 --fixes -f cluster.json -f stuck.json", "lower the CPU request"),
        ("rebalance --preset even-load -f lopsided.json", "evicts at least 1 pod"),
    ],
)
def test_questions_give_an_answer_so_far_beside_whole_json(folder, monkeypatch, command, answer):
    monkeypatch.chdir(folder)
    monkeypatch.setattr(progress, "LOG_EVERY_SECONDS", 0)
    result = run(*command.split(), "-o", "json")
    assert re.search(rf"^So far \(not final\): .*{answer}", result.stderr, re.MULTILINE)
    assert "kubernetes" in json.loads(result.stdout)


def test_a_list_never_leaves_a_line_open_for_a_spinner_to_erase(capsys):
    written = []

    def items():
        for number in range(3):
            written.append(capsys.readouterr().out)
            yield {"number": number}

    def rest():
        written.append(capsys.readouterr().out)
        return {"more": 1}

    terminal.write_list("all", items(), terminal.Format.JSON, rest)
    assert {part[-1:] for part in written} == {"", "\n"}
    whole = json.loads("".join(written) + capsys.readouterr().out)
    assert whole == {"all": [{"number": number} for number in range(3)], "more": 1}
