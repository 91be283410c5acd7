import pytest

from scheduler_core.simulate.scenario import scenario_from
from scheduler_core.simulate.verdict import verdict_of
from tests.support.build import node, pod
from tests.support.builders.explain import TAINT, filler, mounting, tied_to
from tests.support.builders.what_if import (
    EVERYTHING,
    N1,
    N2,
    TWO,
    budget,
    disk,
    member,
    outcome,
    scale,
    stateful,
    static,
    workload,
)

DRAIN, LOSE, REMOVE = {"drain": "n1"}, {"loseZone": "a"}, {"removeNodes": "n1"}
WEB = member("web-1", "n1")
FULL = filler("full", "n2")
FAST = {"nodeSelector": {"fast": "yes"}}
FAST_N1 = node("n1", zone="a", labels={"fast": "yes"})
OTHER_TAINT = [{"key": "spot", "effect": "NoSchedule"}]


def databases(count, **fields):
    return [
        each
        for i in range(count)
        for each in (
            stateful(f"db-{i}", "n1", volumes=mounting(f"data-{i}"), **fields),
            *disk("a", f"data-{i}"),
        )
    ]


def again(**what):
    return {"reschedule": what}


# Each verdict, with its cluster and steps.
VERDICTS = {
    "a can go: 1 pod would move.": ([*TWO, WEB, filler("stuck", None, "64")], [LOSE]),
    "n1 and n2 can be drained: no pod would have to move.": (TWO, [DRAIN, {"drain": "n2"}]),
    "The nodes of a can go: 1 pod would move and 1 pod would be preempted.": (
        [
            *TWO,
            node("n3", cpu="1"),
            member("web-1", "n1", "4", priority=9),
            member("etl-1", "n2"),
        ],
        [{"removeNodes": {"zone": "a"}}],
    ),
    "a can go, except 3 pods of db: their volumes are there.": ([*TWO, *databases(3)], [LOSE]),
    "n1 can go, except 1 pod of db: its volume is there.": ([*TWO, *databases(1)], [REMOVE]),
    "n1 can be drained, except 1 pod of db: its volume and nodeSelector tie it there.": (
        [
            FAST_N1,
            node("n2", zone="b", labels={"fast": "yes"}),
            node("n3", zone="a"),
            *databases(1, **FAST),
        ],
        [DRAIN],
    ),
    "n1 can go, except 1 pod of web: its nodeSelector ties it there.": (
        [FAST_N1, N2, member("web-1", "n1", **FAST)],
        [REMOVE],
    ),
    "n1 can be drained, except 1 pod of web: its node affinity ties it there.": (
        [*TWO, member("web-1", "n1", affinity=tied_to("n1"))],
        [DRAIN],
    ),
    # Its own node no longer matches either, so the drain is not what strands it.
    "n1 can go, except 1 pod of web: no match for nodeSelector fast=yes.": (
        [*TWO, member("web-1", "n1", **FAST)],
        [REMOVE],
    ),
    "n1 can be drained, except 1 pod of db: not enough free CPU (needs 1) on the nodes that can "
    "reach its volume.": ([*TWO, node("n3", zone="a"), filler("x", "n3"), *databases(1)], [DRAIN]),
    "n1 can be drained, except 1 pod of web: not enough free CPU (needs 1).": (
        [*TWO, node("n3", taints=TAINT), WEB, FULL],
        [DRAIN],
    ),
    "n1 can be drained, except 1 pod of web: the nodes that are left are tainted or cordoned.": (
        [N1, node("n2", taints=TAINT), node("n3", taints=OTHER_TAINT), WEB],
        [DRAIN],
    ),
    "n1 can go, except 1 pod of web: no node is left.": ([N1, WEB], [REMOVE]),
    "n1 can be drained, except the pod bare: it has no controller to make it again.": (
        [*TWO, pod("bare", on="n1")],
        [DRAIN],
    ),
    "a can go, except 1 pod of web: it tolerates its dead node for ever, so it is never "
    "replaced.": (
        [*TWO, member("web-1", "n1", tolerations=EVERYTHING)],
        [LOSE],
    ),
    "Losing a would leave 4 pods of db with no node: their volumes are there.": (
        [*TWO, *databases(4)],
        [LOSE],
    ),
    "Draining n1 would leave 4 pods of 3 workloads with no node. For 2 of them: their volumes "
    "are there.": ([*TWO, *databases(2), WEB, FULL, pod("bare", on="n1")], [DRAIN]),
    "The drain would stall on 1 pod of web: the PDB default/web needs 1 healthy and has 1.": (
        [*TWO, WEB, budget("web", minAvailable=1)],
        [DRAIN, {"addNodes": {"like": "n1"}}],
    ),
    "The drain would not finish: PDBs hold 2 pods of db and web. It would also leave 1 pod "
    "with no node.": (
        [
            *TWO,
            WEB,
            *databases(1),
            pod("bare", on="n1"),
            *(budget(name, minAvailable=1) for name in ("web", "db")),
        ],
        [DRAIN],
    ),
    "This would leave 1 pod of db with no node: its volume is on the nodes that are taken away.": (
        [*TWO, *databases(1)],
        [LOSE, {"addNodes": {"like": "n2"}}],
    ),
    "3 new pods would fit.": ([N1, WEB], [scale("web", 4)]),
    "default/web would get 4 of its 9 pods: not enough free CPU (needs 1).": (
        [N1, WEB],
        [scale("web", 9)],
    ),
    "default/web would get none of its 2 pods: no match for nodeSelector fast=yes.": (
        TWO,
        [{"apply": [workload("web", 2, **FAST)]}],
    ),
    "1 of 2 Pending pods would be placed.": (
        [N2, FULL, filler("a", None), filler("b", None)],
        [{"addNodes": {"like": "n2"}}],
    ),
    "No pod would move, and no Pending pod would be placed.": (
        [N1, filler("stuck", None, "64")],
        [{"addNodes": {"like": "n1"}}],
    ),
    "default/web-1 would go back to n1.": ([N1, WEB], [again(pod="web-1")]),
    "default/web-1 would now go to n2, not n1.": (
        [*TWO, WEB, filler("x", "n1", "2")],
        [again(pod="web-1")],
    ),
    "default/web-1 would find no node now: not enough free CPU (needs 1). default/big, now "
    "Pending, would take the room first.": ([N1, WEB, filler("big", None)], [again(pod="web-1")]),
    "default/etcd-n1 is a static pod, which no scheduler places.": (
        [N1, static("n1")],
        [again(pod="etcd-n1")],
    ),
    "1 of 2 pods would go to another node.": (
        [*TWO, WEB, member("web-2", "n1")],
        [again(workload="web")],
    ),
    "Both pods would go back to the same node.": (
        [N1, WEB, member("web-2", "n1")],
        [again(node="n1")],
    ),
}


@pytest.mark.parametrize("verdict", VERDICTS, ids=lambda text: text[:70])
def test_verdicts(verdict):
    cluster, steps = VERDICTS[verdict]
    assert verdict_of(scenario_from({"steps": steps}), outcome(cluster, *steps)) == verdict
