import json
from random import Random

import pytest

from scheduler_core import build_engine
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.rebalance import room as search
from scheduler_core.rebalance.room_fix import find_all_fixes
from tests.conformance.moving import faults
from tests.support.build import HOSTNAME, NOW, node, pod, state_of
from tests.support.builders.what_if import budget, daemon, member, stateful
from tests.support.cli import as_json
from tests.support.manifests import listing

NODES = [node("n1"), node("n2")]
BIG = member("big-1", None, "3")
STAYS = pod("stays", on="n2", requests={"cpu": "2"})


def room(*cluster, waiting=BIG):
    state = state_of(*cluster, waiting)
    found = find_all_fixes(
        state.waiting["default/big-1"], AnalysisContext(state, build_engine(), NOW)
    )
    return next((fix for fix in found.fixes if fix.changes[0].kind == "move"), None)


def moves(fix):
    return [(change.move.pod, change.move.source, change.move.to) for change in fix.changes]


def test_the_fewest_and_smallest_pods_are_moved():
    small = [member(f"small-{i}", "n1", "250m") for i in range(2)]
    fix = room(*NODES, STAYS, *small, member("mid-1", "n1", "1500m"))
    assert (fix.title, fix.node) == ("Make room on n1 by moving default/mid-1", "n1")
    assert moves(fix) == [("default/mid-1", "n1", "n2")]


def test_leaving_out_nodes_by_their_sums_changes_no_plan(monkeypatch):
    def plan(seed):
        draw = Random(seed)
        pods = [
            member(f"a{n}{i}-1", f"n{n}", f"{draw.randrange(200, 700, 50)}m")
            for n in range(3)
            for i in range(draw.randint(3, 5))
        ]
        state = state_of(*(node(f"n{n}") for n in range(3)), *pods, member("big-1", None, "3500m"))
        context = AnalysisContext(state, build_engine(), NOW)
        found = search.make_room(state.waiting["default/big-1"], context)
        return found and (found.node, [pod.key for pod, _ in found.moves])

    plans = list(map(plan, range(12)))
    assert len({len(moves) for _, moves in filter(None, plans)}) > 1
    monkeypatch.setattr(search, "_within_reach", lambda *_: True)
    assert plans == list(map(plan, range(12)))


def test_the_node_is_cordoned_only_if_a_pod_could_come_back():
    pods = [member(f"app{i}-1", "n1", "500m") for i in range(4)]
    fix = room(*NODES, STAYS, *pods)
    assert len(fix.changes) == 2
    assert (fix.commands[0], fix.commands[-1]) == ("kubectl cordon n1", "kubectl uncordon n1")
    assert not any(
        "cordon" in c
        for c in room(
            *NODES,
            STAYS,
            member("web-1", "n1", "2"),
            pod("idle", on="n1", requests={"cpu": "500m"}),
        ).commands
    )


@pytest.mark.parametrize(
    "in_the_way",
    [
        [pod("bare", on="n1", requests={"cpu": "2"})],
        [daemon("n1", "2")],
        [member("web-1", "n1", "2", nodeSelector={HOSTNAME: "n1"})],
        [member("web-1", "n1", "2", volumes=[{"name": "v", "emptyDir": {}}])],
        [member("web-1", "n1", "2", meta={"annotations": {"karpenter.sh/do-not-disrupt": "true"}})],
        [member("web-1", "n1", "2"), budget("web", minAvailable=1)],
        [member("web-1", "n1", "3")],
        [*(member(f"web-{i}", "n1", "500m") for i in range(4)), budget("web", maxUnavailable=1)],
    ],
    ids=["bare", "daemon", "tied", "local", "opted out", "budget", "no place", "two in a budget"],
)
def test_what_cannot_move_is_not_offered(in_the_way):
    assert room(*NODES, STAYS, *in_the_way) is None


def test_moves_help_only_where_room_is_all_that_is_lacking():
    fussy = member("big-1", None, "3", nodeSelector={"disk": "ssd"})
    assert room(*NODES, STAYS, member("web-1", "n1", "2"), waiting=fussy) is None


def test_another_pending_pod_that_could_take_the_room_is_named():
    fix = room(*NODES, STAYS, stateful("db-0", "n1", "2"), member("rival-1", None, "3"))
    assert "The Pending pod default/rival-1 may take the room first." in fix.side_effects


def test_explain_offers_it_first_and_the_checker_can_fail(tmp_path):
    cluster = [*NODES, STAYS, member("web-1", "n1", "2")]
    (tmp_path / "c.json").write_text(json.dumps(listing(*cluster, BIG)))
    [decision] = as_json("explain", "-f", str(tmp_path / "c.json"), "big-1", "--fixes")["decisions"]
    fix = decision["fixes"][0]
    assert fix["changes"][0]["move"] == {"pod": "default/web-1", "from": "n1", "to": "n2"}
    assert "make room on n1" in decision["fixSearch"]["verdict"]
    assert not list(faults(fix, cluster, BIG, build_engine()))
    assert list(faults(fix | {"node": "n2"}, cluster, BIG, build_engine())) == ["does not work"]


def test_a_jobs_pod_is_moved_only_if_it_asks_and_then_last_and_with_a_warning():
    job = member("batch-1", "n1", "1", kind="Job")
    assert room(*NODES, STAYS, job, daemon("n1")) is None
    job["metadata"]["annotations"] = {"descheduler.alpha.kubernetes.io/evict": ""}
    assert moves(room(*NODES, STAYS, job, member("web-1", "n1", "1")))[0][0] == "default/web-1"
    fix = room(*NODES, STAYS, job, daemon("n1"))
    assert "default/batch-1 is a pod of a Job, which loses the work" in fix.side_effects[1]
