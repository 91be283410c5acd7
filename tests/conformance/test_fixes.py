"""The fixes for a seeded sample of the recordings' unschedulable pods. fixing.py checks all."""

import copy
import random
from collections import Counter

import pytest

from tests.conformance.fixing import Case, Trial, case_in, measure
from tests.conformance.recording import COMMITTED
from tests.support.build import node, pod

SAMPLE = 100


def test_fixes_work_need_every_part_and_seldom_need_a_node():
    cases = {case.name: case for case in map(case_in, sorted(COMMITTED.glob("*.xz")))}
    everyone = [(name, key) for name, case in cases.items() for key in case.unschedulable]
    total, faults = Counter(), []
    for name, key in random.Random(1).sample(everyone, SAMPLE):
        tally, found = measure(cases[name], [key])
        total, faults = total + tally, faults + found
    assert not faults
    assert total["with one that adds no node"] >= 0.7 * SAMPLE


@pytest.fixture(scope="module")
def uncordoning():
    """A pod, and a fix of it that is one uncordon."""
    objects = [node("n1", unschedulable=True), pod("web")]
    trial = Trial(Case("cordoned", None, objects, objects, ["default/web"], []), "default/web")
    return trial, next(fix for fix in trial.fixes() if fix["title"].startswith("Uncordon"))


def test_the_check_notices_a_fix_that_does_not_work(uncordoning):
    trial, fix = uncordoning
    wrong = fix | {"commands": ["kubectl uncordon node/another"]}
    assert list(trial.faults(wrong)) == ["does not work"]


def test_the_check_notices_a_needless_part(uncordoning):
    trial, fix = uncordoning
    padded = copy.deepcopy(fix)
    padded["commands"].append("kubectl uncordon node/another")
    padded["changes"] *= 2
    assert list(trial.faults(padded)) == ["works without one of its parts"]
