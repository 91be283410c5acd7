"""Our answers against those recorded from a running Karpenter. No cluster is needed."""

import pytest

from tests.conformance.karpenter.compare import COMMITTED, load, verdict

CASES = load(COMMITTED)


def test_the_recording_has_launches_and_refusals():
    assert {(bool(case["launches"]), bool(case["refused"])) for case in CASES.values()} >= {
        (True, False),
        (True, True),
        (False, True),
    }


@pytest.mark.parametrize("seed", CASES)
def test_the_same_pods_are_refused_at_about_the_same_price(seed):
    assert verdict(CASES[seed]) != "differs"
