"""Our answers against those recorded from a running cluster-autoscaler. No cluster is needed."""

from collections import Counter

import pytest

from tests.conformance.cluster_autoscaler.compare import COMMITTED, plan_for, verdict
from tests.conformance.karpenter.compare import load

CASES = load(COMMITTED)


@pytest.mark.parametrize("seed", CASES)
def test_the_same_groups_grow_as_much_and_as_many_pods_are_refused(seed):
    assert verdict(CASES[seed]) != "differs"


@pytest.mark.parametrize("seed", CASES)
def test_afterwards_its_nodes_are_on_their_way_and_no_more_are_launched(seed):
    plan = plan_for(CASES[seed]["after"])
    assert Counter(each.pool for each in plan.incoming if not each.stuck) == CASES[seed]["launches"]
    assert not plan.launches
