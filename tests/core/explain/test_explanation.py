"""The funnel, the groups and the ranking."""

import pytest

from scheduler_core import Explainer, build_engine, to_json
from scheduler_core.explain import Explanation
from scheduler_core.framework.trace import decode_trace, encode_trace
from tests.core.state.churn import recorded_cluster
from tests.support.build import explain, node
from tests.support.builders.explain import BIG_AND_SMALL, TAINT, filler, web

CLUSTER = [
    node("both", taints=TAINT),
    node("free"),
    node("full-1"),
    node("full-2"),
    node("tainted", taints=TAINT),
    *(filler(f"on-{name}", name) for name in ("both", "full-1", "full-2")),
    web(),
]


def test_the_funnel_counts_a_node_at_its_first_blocker():
    stages = [stage for stage in explain("web", *CLUSTER).funnel if stage.removed]
    assert [(s.plugin, s.entering, s.remaining, s.causes) for s in stages] == [
        ("TaintToleration", 5, 3, [("untolerated taint gpu=yes:NoSchedule", 2)]),
        ("NodeResourcesFit", 3, 1, [("not enough free CPU (needs 1)", 2)]),
    ]


def test_groups_count_every_blocker_and_lead_with_the_nearest_misses():
    explanation = explain("web", *CLUSTER)
    names = explanation.decision.nodes
    assert [(g.reason, g.alone, [names[row] for row in g.rows]) for g in explanation.groups] == [
        ("Insufficient cpu", 2, ["full-1", "full-2", "both"]),
        ("node(s) had untolerated taint(s)", 1, ["tainted", "both"]),
    ]
    detail = explanation.detail(explanation.groups[0], explanation.row["both"])
    assert detail.startswith("needs 1 CPU, 0 of 4 free")


def test_the_lead_adds_up():
    explanation = explain("web", *BIG_AND_SMALL, web())
    lead, (first, second) = explanation.lead, explanation.best(5)
    assert (lead.ahead, lead.behind, lead.plugin) == ("big", "small", "NodeResourcesFit")
    assert lead.margin == first.total - second.total == sum(lead.differences.values())


@pytest.mark.parametrize("theme", ["mixed", "nominated", "volumes", "everything"])
def test_the_views_of_any_pod_agree_with_each_other_and_with_its_stored_trace(theme):
    snapshot = recorded_cluster(theme, 1)
    explainer = Explainer.of(snapshot, build_engine())
    before = explainer.state.moment()
    for key in [obj.key for obj in snapshot.objects if obj.kind == "Pod"]:
        live = explainer.explain(key)
        decision = live.decision
        rejected = {row for row, fits in enumerate(decision.feasible) if not fits}
        assert live.funnel[-1].remaining == len(decision.nodes) - len(rejected)
        for groups in (live.groups, live.obstacles):
            assert {row for group in groups for row in group.rows} == rejected

        stored = Explanation(decode_trace(encode_trace(decision), decision.nodes), live.context)
        for view in ("verdict", "cause", "funnel", "groups", "lead"):
            assert getattr(stored, view) == getattr(live, view)
        for name in decision.nodes:
            assert stored.why_not(name) == live.why_not(name)
        assert all(b["detail"] for entry in to_json(stored)["nodes"] for b in entry["blockers"])
    assert explainer.state.moment() == before
