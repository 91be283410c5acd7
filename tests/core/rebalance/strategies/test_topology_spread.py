import pytest

from tests.core.rebalance.selecting import (
    BARRED,
    LOCAL,
    THREE,
    TWO,
    finding,
    names,
    objection,
    replica,
    replicas,
    selection,
    spreading,
)
from tests.support.build import ZONE, node

SPREAD = "RemovePodsViolatingTopologySpreadConstraint"
BOTH = {"constraints": ["DoNotSchedule", "ScheduleAnyway"]}
ZONES = [node("n1", zone="a"), node("n2", zone="b"), node("n3", zone="a"), node("n4")]


def web(counts, *rules, **fields):
    return replicas("web", counts, topologySpreadConstraints=rules or [spreading("web")], **fields)


def one(name, on="n1", **fields):
    return replica(name, on, topologySpreadConstraints=[spreading("web")], **fields)


SOFT = spreading("web", action="ScheduleAnyway")
SPREADS = {
    "within maxSkew": (
        {},
        [*THREE, *web([2, 1, 1])],
        [],
        "1 spread constraint is in use, and none",
    ),
    "to both emptier nodes": (
        {},
        [*THREE, *web([5, 1])],
        ["web-1", "web-2", "web-3"],
        "Of 1 spread constraint, 1 is broken; 3 pods are selected.",
    ),
    "soft ones are ignored": (
        {},
        [*TWO, *web([3], SOFT)],
        [],
        "No running pod has a DoNotSchedule",
    ),
    "unless asked for": (BOTH, [*TWO, *web([3], SOFT)], ["web-1"], "Of 1"),
    "it must fit": (
        {},
        [node("n1"), BARRED, *web([2])],
        [],
        "Of 1 spread constraint, 1 is broken; no",
    ),
    "unless told otherwise": (
        {"topologyBalanceNodeFit": False},
        [node("n1"), BARRED, *web([2])],
        ["web-1"],
        "Of 1",
    ),
    "an honoured taint hides a domain": (
        {},
        [node("n1"), BARRED, *web([2], spreading("web", nodeTaintsPolicy="Honor"))],
        [],
        "1 spread constraint is in use",
    ),
    "the highest priority that fits": (
        {},
        [*TWO, one("web-1"), one("web-2", priority=1), one("web-3", priority=2, cpu="5")],
        ["web-2"],
        "Of 1",
    ),
    "protected pods are not counted": (
        {},
        [*TWO, *web([2]), one("web-3", "n2", volumes=LOCAL)],
        ["web-1"],
        "Of 1 spread constraint, none is broken, and 1 taken as broken since only evictable pods",
    ),
    "all protected": (
        {},
        [*TWO, *web([2], volumes=LOCAL)],
        [],
        "Of 1 spread constraint, 1 is broken; no pod is selected and 2 spared, each because it has",
    ),
}


@pytest.mark.parametrize(("args", "cluster", "taken", "text"), SPREADS.values(), ids=SPREADS)
def test_spread(args, cluster, taken, text):
    chosen = selection(cluster, **{SPREAD: args})
    assert names(chosen) == taken
    assert finding(chosen).startswith(text)


BY_ZONE = spreading("web", ZONE)
GOALS = {
    "to the emptier zone": ([*ZONES, *web([2], BY_ZONE)], "n2", ""),
    "within its zone": ([*ZONES, *web([2], BY_ZONE)], "n3", "it would stay in zone a"),
    "out of all zones": (
        [*ZONES, *web([2], BY_ZONE)],
        "n4",
        "n4 is in no zone that its spread counts",
    ),
    "a swap": ([*THREE, *web([3, 2])], "n2", "n2 would have 3 pods with app=web, where n1 has 3"),
    "even, with a protected pod": (
        [*TWO, *web([2]), one("web-3", "n2", volumes=LOCAL)],
        "n2",
        "its spread is within maxSkew as things stand, counting every pod",
    ),
    "a hard rule outweighs a soft one": ([*ZONES, *web([1, 1, 3], BY_ZONE, SOFT)], "n2", ""),
    "and is not given up for one": (
        [*ZONES, *web([3, 3], BY_ZONE, SOFT), node("n5", zone="b")],
        "n5",
        "zone b would have 4 pods with app=web, where zone a has 3",
    ),
    "counted by another pod's rule": ([*TWO, replica("web-1"), one("web-2")], "n2", ""),
}


@pytest.mark.parametrize(("cluster", "to", "why"), GOALS.values(), ids=GOALS)
def test_the_goal_for_spread(cluster, to, why):
    assert objection(cluster, "web-1", to, **{SPREAD: BOTH}) == why
