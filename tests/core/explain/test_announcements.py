"""What is said of a pod whose nominatedNodeName announces a binding, and of other nominees."""

import pytest

from scheduler_core.analysis.pending import by_cause, pending_workloads
from scheduler_core.analysis.view import ClusterView
from scheduler_core.explain.explanation import Explanation
from scheduler_core.explain.report import to_json
from tests.support.build import engine_of, explain, node, pod, snapshot_of
from tests.support.builders import devices
from tests.support.builders.announcements import LATE, NO_VICTIMS, PREEMPTED, data, nominated, slow
from tests.support.builders.explain import filler, notes, web
from tests.support.builders.fixes import findings
from tests.support.builders.gangs import LABEL
from tests.support.builders.versions import kubernetes
from tests.support.builders.what_if import rehearsed
from tests.support.manifests import spread

NODES = [node("big", cpu="16"), node("small"), LATE]
WAITING = "is being bound to small, waiting for its volumes"
ELSEWHERE = f"{PREEMPTED} preemption: found a potential placement for pod on node big, preempting 1"
SOFT = spread(whenUnsatisfiable="ScheduleAnyway")
GPU = [devices.device_class(), devices.device_slice("small", devices.gpus(1))]


@pytest.mark.parametrize(
    ("version", "failure", "selected", "announced"),
    [
        ("1.35", "", "", True),
        ("1.35", NO_VICTIMS, "", True),
        ("1.35", PREEMPTED, "", False),
        ("1.35", PREEMPTED, "small", True),
        ("1.37", ELSEWHERE, "", True),
        ("1.37", ELSEWHERE.replace("big", "small"), "", False),
        ("1.34", "", "", False),
        ("1.34", "", "small", True),
    ],
)
def test_an_announcement_is_told_from_a_preemption(version, failure, selected, announced):
    cluster = [kubernetes(version), *NODES, data(selected), nominated(slow(), "small", failure)]
    found = explain("web", *cluster)
    assert to_json(found)["beingBoundTo"] == ("small" if announced else None)
    if announced:
        assert found.verdict == f"default/web {WAITING}."
        assert notes(found, "pod") + notes(found, "disagreement") == []
        assert "preempt" not in found.why_not("big") + found.why_not("small")
        assert found.context.scheduler_message == ""
    else:
        assert "preemption nominated that node" in found.verdict


@pytest.mark.parametrize(
    ("objects", "waiting", "ending"),
    [
        ([*GPU, devices.claim(devices.ask())], devices.user("job"), ", waiting for its devices"),
        ([], web(labels={LABEL: "train"}), ", waiting for its gang"),
        ([], web(), ""),
    ],
)
def test_it_says_what_the_binding_waits_for(objects, waiting, ending):
    found = explain("web", kubernetes("1.36"), *NODES, *objects, nominated(waiting, "small"))
    assert found.verdict == f"default/web is being bound to small{ending}."


def test_lists_fixes_and_simulations_say_the_same():
    cluster = [kubernetes("1.35"), *NODES, data("small"), nominated(slow(), "small", NO_VICTIMS)]
    view = ClusterView(snapshot_of(*cluster))
    (group,) = by_cause(view, *pending_workloads(view))
    assert (group.cause, group.outcome) == (WAITING, "fits")
    assert findings(*cluster).verdict == f"No fix is needed: the pod {WAITING}."
    run = rehearsed(cluster, traced=True)
    simulated = Explanation(run.decision("default/web"), run.context("default/web"))
    assert simulated.verdict.startswith("default/web would go to small: its scheduler had already")


@pytest.mark.parametrize(("version", "outcome"), [("1.36", "fits"), ("1.37", "unschedulable")])
def test_a_gated_pod_s_nomination_holds_its_room(version, outcome):
    gated = pod("gated", requests={"cpu": "4"}, schedulingGates=[{"name": "queue"}])
    found = explain("web", kubernetes(version), node("n1"), nominated(gated, "n1"), web())
    assert found.decision.outcome == outcome


@pytest.mark.parametrize(
    ("version", "defaulting", "rules", "named"),
    [
        (kubernetes("1.35"), "List", {}, True),
        (kubernetes("1.34"), "List", {}, False),
        (kubernetes("1.35", "OpportunisticBatching=false"), "List", {}, False),
        (kubernetes("1.35"), "System", {}, False),
        (kubernetes("1.35"), "List", {"topologySpreadConstraints": [SOFT]}, False),
    ],
)
def test_batching_is_a_likely_cause_only_where_it_can_apply(version, defaulting, rules, named):
    args = {"name": "PodTopologySpread", "args": {"defaultingType": defaulting}}
    engine = engine_of(profiles=[{"pluginConfig": [args]}])
    placed = [filler("other", "small", cpu="1"), web(on="small", **rules)]
    (note,) = notes(explain("web", version, *NODES, *placed, engine=engine), "disagreement")
    assert ("OpportunisticBatching" in note) == named
