import pytest

from tests.support.builders.what_if import (
    N1,
    applying,
    ending,
    hpa,
    outcome,
    quota,
    rehearsal,
    running,
    scale,
    workload,
)

WEB = workload("web", 1)


@pytest.mark.parametrize(
    ("had", "step", "expected"),
    [
        ([], applying(hpa("web", 3, 9)), ("completes", 3, 0, 0)),
        ([], applying(hpa("web", 5, 9)), ("stalls", 4, 0, 1)),
        ([], applying(WEB, hpa("web", 2, 9)), ("completes", 2, 0, 0)),
        ([hpa("web", 2, 3)], applying(WEB), ("completes", 2, 0, 0)),
        ([hpa("web", 2, 3)], scale("web", 9), ("completes", 3, 0, 0)),
        ([hpa("web", 2, 3)], scale("web", 0), ("completes", 0, 0, 0)),
    ],
)
def test_its_bounds_apply(had, step, expected):
    assert ending([*running(N1, WEB), *had], step) == expected


@pytest.mark.parametrize(
    ("most", "policies", "fit", "words"),
    [(4, [], 4, ""), (9, [], 4, "not enough free CPU"), (4, [quota(pods=3)], 3, "ResourceQuota")],
)
def test_the_result_says_whether_its_maximum_would_fit(most, policies, fit, words):
    found = rehearsal([*running(N1, WEB), *policies], applying(hpa("web", 1, most)))
    room = found.outcome.rollouts[0].autoscaling
    assert (room.fit, room.max_fits, found.outcome.ok) == (fit, not words, True)
    assert words in room.why
    assert (f"maximum of {most} would not fit" in found.verdict) == bool(words)


def test_a_target_that_the_input_lacks_is_not_judged():
    (doubt,) = outcome([N1], applying(hpa("wbe", 1, 2))).not_judged
    assert doubt.why == "its target, default/Deployment/wbe, is not in the input"
