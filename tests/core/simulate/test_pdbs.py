"""PodDisruptionBudgets, as the Eviction API and the disruption controller keep them."""

import pytest

from scheduler_core import InputError
from tests.support.build import node, pod
from tests.support.builders.explain import filler
from tests.support.builders.what_if import (
    EVERYTHING,
    N1,
    N2,
    TWO,
    UNREADY,
    budget,
    fates,
    member,
    outcome,
    scale,
)

DRAIN = {"drain": "n1"}
PAIR = [member("web-1", "n1"), member("web-2", "n1")]
SICK = [member("web-1", "n1", status=UNREADY), member("web-2", "n2")]
MOVES, HELD, STRANDED = "n1 > n2", "n1 > blocked", "n1 > unschedulable"
ONE_AT_A_TIME = budget("web", maxUnavailable=1)
ALL_NEEDED = budget("web", minAvailable=2)


def reporting(healthy, desired, **spec):
    status = {"currentHealthy": healthy, "desiredHealthy": desired, "expectedPods": healthy}
    return budget("web", status | {"disruptionsAllowed": max(0, healthy - desired)}, **spec)


# What there is besides two nodes, and the fates of web-1, web-2 and so on when n1 is drained.
DRAINS = {
    "one goes once the other has started": ([*PAIR, ONE_AT_A_TIME], [MOVES, MOVES]),
    "or never, if that finds no node": (
        [*PAIR, ONE_AT_A_TIME, filler("full", "n2")],
        [STRANDED, HELD],
    ),
    "all are needed": ([*PAIR, ALL_NEEDED], [HELD, HELD]),
    "none may be away": ([*PAIR, budget("web", maxUnavailable=0)], [HELD, HELD]),
    "a share that is needed is rounded up": (
        [*PAIR, budget("web", minAvailable="51%")],
        [HELD, HELD],
    ),
    "and so is one that may be away": ([*PAIR, budget("web", maxUnavailable="1%")], [MOVES, MOVES]),
    "another workload's budget": ([*PAIR, budget("db", minAvailable=9)], [MOVES, MOVES]),
    "another namespace's": (
        [*PAIR, ALL_NEEDED | {"metadata": {"name": "web", "namespace": "shop"}}],
        [MOVES, MOVES],
    ),
    "an empty selector covers all": ([*PAIR, budget("x", minAvailable=2, selector={})], [HELD] * 2),
    "two budgets": (
        [*PAIR, ONE_AT_A_TIME, budget("web", name="too", minAvailable=0)],
        [HELD, HELD],
    ),
    "a Pending sibling uses up the budget": (
        [PAIR[0], member("web-2", None, "64"), ONE_AT_A_TIME],
        [HELD, "pending > unschedulable"],
    ),
    "until it is placed": (
        [PAIR[0], member("web-2", None, status={"phase": "Pending"}), ONE_AT_A_TIME],
        [MOVES, "pending > n2"],
    ),
    "an unready pod goes if enough are healthy": ([*SICK, budget("web", minAvailable=1)], [MOVES]),
    "and not otherwise": ([*SICK, ALL_NEEDED], [HELD]),
    "unless the policy says so": (
        [*SICK, budget("web", minAvailable=2, unhealthyPodEvictionPolicy="AlwaysAllow")],
        [MOVES],
    ),
    "a crash follows its pod": ([SICK[0], PAIR[1], ONE_AT_A_TIME], [MOVES, HELD]),
    "a pod that has not started always goes": (
        [member("web-1", "n1", status={"phase": "Pending"}), ALL_NEEDED],
        [MOVES],
    ),
    "the cluster's count is believed": ([*PAIR, reporting(2, 2, maxUnavailable=1)], [HELD, HELD]),
    "also of pods that the input lacks": ([*PAIR, reporting(5, 4, minAvailable=4)], [MOVES, MOVES]),
    "a Job has no replicas to count by": (
        [member("web-1", "n1", kind="Job"), ONE_AT_A_TIME],
        [HELD],
    ),
    "nor has a bare pod": ([pod("web-1", on="n1", labels={"app": "web"}), ONE_AT_A_TIME], [HELD]),
}


@pytest.mark.parametrize("name", DRAINS)
def test_a_drain(name):
    cluster, expected = DRAINS[name]
    assert fates([*TWO, *cluster], DRAIN) == {f"web-{i}": f for i, f in enumerate(expected, 1)}


BOTH = {"web-1": MOVES, "web-2": MOVES}
GUARDED = [*TWO, *PAIR, ALL_NEEDED]

WITH_OTHER_STEPS = {
    "a removal heeds none": (GUARDED, [{"removeNodes": "n1"}], BOTH),
    "but is never reached after a drain that stalls": (
        GUARDED,
        [DRAIN, {"removeNodes": "n1"}],
        {"web-1": HELD, "web-2": HELD},
    ),
    "nor does a failure": (GUARDED, [{"loseZone": "a"}], BOTH),
    "nor a rescheduling": (GUARDED, [{"cordon": "n1"}, {"reschedule": {"workload": "web"}}], BOTH),
    "one more replica frees the drain": (
        [*TWO, *PAIR, reporting(2, 2, minAvailable=2)],
        [{"cordon": "n1"}, scale("web", 3), DRAIN],
        BOTH | {"web-new-1": "new > n2"},
    ),
    "so does a looser budget": (
        [*TWO, *PAIR, reporting(2, 2, minAvailable=2)],
        [{"apply": [ONE_AT_A_TIME]}, DRAIN],
        BOTH,
    ),
    "a pod on a dead node is not healthy": (
        [*TWO, node("n3"), PAIR[0], member("web-2", "n3", tolerations=EVERYTHING), ONE_AT_A_TIME],
        [{"loseNodes": "n3"}, DRAIN],
        {"web-1": HELD, "web-2": "n3 > lost"},
    ),
    "a pod that is lost with its node is not blocked as well": (
        [*TWO, member("web-1", "n1", tolerations=EVERYTHING), ALL_NEEDED],
        [{"loseNodes": "n1"}, DRAIN],
        {"web-1": "n1 > lost"},
    ),
    "a pod that a drain cannot evict can be preempted": (
        [
            N1,
            node("n2", cpu="2"),
            PAIR[0],
            ALL_NEEDED,
            filler("urgent", None, priority=9, tolerations=EVERYTHING),
        ],
        [DRAIN],
        {"web-1": MOVES, "urgent": "pending > n1"},
    ),
    "a pod that has moved is preempted, and is still from where it really is": (
        [
            N1,
            N2,
            member("etl-1", "n1", "3"),
            member("web-1", "n1", "0", priority=9),
            member("web-2", "n1", "3", priority=9),
            ONE_AT_A_TIME,
        ],
        [DRAIN],
        BOTH | {"etl-1": STRANDED},
    ),
    "preemption turns first to what an applied budget can spare": (
        [*TWO, member("web-1", "n1", "4", priority=1), member("etl-1", "n2", "4")],
        [
            {"apply": [ONE_AT_A_TIME, budget("etl", minAvailable=1)]},
            {"apply": [filler("urgent", None, priority=9)]},
        ],
        {"urgent": "new > n1", "web-1": MOVES, "etl-1": "n2 > unschedulable"},
    ),
}


@pytest.mark.parametrize("name", WITH_OTHER_STEPS)
def test_with_other_steps(name):
    cluster, steps, expected = WITH_OTHER_STEPS[name]
    assert fates(cluster, *steps) == expected


CAUSES = {
    "all are needed": "the PDB default/web needs 2 healthy and has 2",
    "two budgets": "the PDBs default/too and default/web overlap",
    "a Job has no replicas to count by": "as it counts by replicas, and a Job has none",
}


@pytest.mark.parametrize("name", CAUSES)
def test_causes(name):
    assert CAUSES[name] in outcome([*TWO, *DRAINS[name][0]], DRAIN).blocked[0].cause


def test_a_budget_that_makes_no_sense_is_named():
    with pytest.raises(InputError, match="PodDisruptionBudget default/web: spec: 'half' is"):
        outcome([*TWO, *PAIR, budget("web", minAvailable="half")], DRAIN)
