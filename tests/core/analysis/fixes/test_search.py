"""Which fixes are found, and in what order."""

import pytest

from scheduler_core import build_engine
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.analysis.fixes import find_fixes, search
from scheduler_core.analysis.fixes.finder import summary
from scheduler_core.model.pod import Pod
from tests.support.build import HOSTNAME, NOW, ZONE, node, pod, state_of
from tests.support.builders.fixes import (
    REQUIRED,
    TAINT,
    findings,
    fix_of,
    owner,
    rule,
    titles,
    web,
    workload,
)
from tests.support.manifests import (
    anti_affinity,
    claim,
    container,
    node_affinity,
    priority_class,
    spread,
    storage_class,
)

WEB = {"matchLabels": {"app": "web"}}
BY_ZONE = spread(topologyKey=ZONE, labelSelector=WEB)
PORT = [container(ports=[{"containerPort": 8080, "hostPort": 80}])]
CLASSES = [priority_class(name, value) for name, value in (("low", 1), ("mid", 50), ("top", 900))]


def replicas(count, on):
    return [pod(f"{on}-{i}", on=on, labels={"app": "web"}) for i in range(count)]


def terms(*rules):
    return node_affinity({"matchExpressions": list(rules)})


MILDEST = {
    "Tolerate dedicated=batch:NoSchedule": [node("a", taints=[TAINT]), web()],
    "Uncordon a": [node("a", unschedulable=True), web()],
    "Uncordon a and tolerate dedicated=batch:NoSchedule": [
        node("a", unschedulable=True, taints=[TAINT]),
        web(),
    ],
    "Lower the CPU request from 4 to 3250m": [
        *(node(name) for name in "ab"),
        pod("x", on="a", requests={"cpu": "2"}),
        pod("y", on="b", requests={"cpu": "750m"}),
        web(requests={"cpu": "4"}),
    ],
    "Remove disk=ssd from the nodeSelector": [
        node("a", zone="east"),
        web(nodeSelector={"disk": "ssd", ZONE: "east"}),
    ],
    f"Allow {ZONE}=east too in the node affinity": [
        node("a", zone="east"),
        web(affinity=terms(rule(ZONE, "In", "north"), rule(HOSTNAME, "Exists"))),
    ],
    "Remove gpu from the node affinity": [node("a"), web(affinity=terms(rule("gpu", "Exists")))],
    "Make the node affinity preferred, not required": [
        node("a"),
        web(affinity=terms(rule("gpu", "Exists"), rule("ssd", "Exists"))),
    ],
    "Make the anti-affinity to app=web by node preferred, not required": [
        node("a"),
        *replicas(1, "a"),
        web(affinity=anti_affinity(topologyKey=HOSTNAME, labelSelector=WEB)),
    ],
    "Make the affinity to app=db by node preferred, not required": [
        node("a"),
        web(
            affinity={
                "podAffinity": {
                    REQUIRED: [
                        {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "db"}}}
                    ]
                }
            }
        ),
    ],
    "Raise maxSkew of the spread by zone from 1 to 4": [
        node("a", zone="east"),
        node("b", zone="west", extra={"pods": "0"}),
        *replicas(3, "a"),
        web(topologySpreadConstraints=[BY_ZONE]),
    ],
    "Set nodeTaintsPolicy: Honor on the spread by zone": [
        node("a", zone="east"),
        node("b", zone="west", taints=[TAINT | {"key": "node.kubernetes.io/unreachable"}]),
        *replicas(1, "a"),
        web(topologySpreadConstraints=[BY_ZONE]),
    ],
    "Make the spread by zone preferred (ScheduleAnyway)": [
        node("a"),
        web(topologySpreadConstraints=[BY_ZONE]),
    ],
    "Give up the host port 80/TCP": [
        node("a"),
        pod("x", on="a", containers=PORT),
        web(containers=PORT),
    ],
    "Remove the scheduling gate quota": [node("a"), web(schedulingGates=[{"name": "quota"}])],
    "Use the scheduler default-scheduler, not volcano": [node("a"), web(schedulerName="volcano")],
    "Give the claim data the StorageClass late": [
        node("a"),
        storage_class("late") | {"volumeBindingMode": "WaitForFirstConsumer"},
        claim(storageClassName="gone"),
        web(volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]),
    ],
}


@pytest.mark.parametrize(("title", "cluster"), MILDEST.items(), ids=MILDEST)
def test_the_mildest_fix_comes_first(title, cluster):
    assert titles(*cluster)[0] == title


EXPENDABLE = {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}


def test_the_lowest_class_that_preempts_names_its_victims():
    full = pod("batch", on="a", requests={"cpu": "4"}, priorityClassName="low", meta=EXPENDABLE)
    fix = fix_of("priority", node("a"), *CLASSES, full, web(requests={"cpu": "1"}))
    assert fix.title == "Use the PriorityClass mid (50)"
    assert (fix.node, fix.victims) == ("a", ["default/batch"])
    assert summary([fix]).endswith(". That evicts default/batch.")
    assert "No controller brings back default/batch." in fix.side_effects


def test_evicting_a_pod_of_the_same_workload_is_no_fix():
    sibling = web(on="a", requests={"cpu": "4"})
    sibling["metadata"]["name"] = "web-2"
    found = titles(node("a"), *CLASSES, sibling, web(requests={"cpu": "1"}))
    assert found == ["Request no CPU, instead of 1"]


def test_a_fix_may_count_on_the_pods_own_priority():
    full = node("a", taints=[TAINT], extra={"pods": "1"})
    fix = fix_of("toleration", full, pod("batch", on="a", meta=EXPENDABLE), web(priority=5))
    assert fix.victims == ["default/batch"]


def test_a_node_in_trouble_is_neither_tolerated_nor_uncordoned():
    taint = {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}
    down = {"conditions": [{"type": "Ready", "status": "False"}]}
    assert (
        titles(node("a", taints=[taint]), node("b", unschedulable=True, status=down), web()) == []
    )


@pytest.mark.parametrize(("selector", "where"), [({}, ""), ({ZONE: "west"}, " in west")])
def test_a_new_node_has_a_zone_only_where_that_matters(selector, where):
    nodes = [node(f"n-{zone}", zone=zone, labels={"pool": "main"}) for zone in ("east", "west")]
    full = [pod(zone, on=f"n-{zone}", requests={"cpu": "4"}) for zone in ("east", "west")]
    fix = fix_of("addNode", *nodes, *full, web(requests={"cpu": "1"}, nodeSelector=selector))
    assert (fix.title, fix.commands) == (f"Add a node to the pool main{where}", [])


def test_a_new_node_runs_its_daemons_first():
    agent = workload("DaemonSet", containers=[container({"cpu": "1"})])
    agent["metadata"]["name"] = "agent"
    full = pod("x", on="a", requests={"cpu": "4"})
    fixes = findings(node("a"), agent, full, web(requests={"cpu": "4"})).fixes
    assert fixes[0].title == "Lower the CPU request from 4 to 3 and add a node like a"


def test_a_daemon_stays_tied_to_its_node():
    tie = node_affinity({"matchFields": [rule("metadata.name", "In", "a")]})
    daemon = pod("web", meta=owner("DaemonSet"), affinity=tie, requests={"cpu": "8"})
    found = findings(node("a"), node("b", cpu="64"), daemon)
    assert [fix.title for fix in found.fixes] == ["Lower the CPU request from 8 to 4"]


def test_a_new_revision_is_spread_from_zero():
    keyed = BY_ZONE | {"matchLabelKeys": ["pod-template-hash"]}
    old = pod("old", on="a", labels={"app": "web", "pod-template-hash": "abc"})
    nodes = node("a", zone="east", taints=[TAINT]), node("b", zone="west", extra={"pods": "0"})
    fix = fix_of("toleration", *nodes, old, web(topologySpreadConstraints=[keyed]))
    assert "With matchLabelKeys, the new revision's pods are counted from zero." in fix.side_effects


def test_a_scheduler_that_has_answered_is_left_alone():
    said = {"conditions": [{"type": "PodScheduled", "status": "False"}]}
    found = findings(node("a", taints=[TAINT]), web(schedulerName="volcano", status=said))
    assert [change.kind for change in found.fixes[0].changes] == ["toleration"]
    assert "volcano, has no profile here" in found.notes[0]


VERDICTS = {
    "No fix is needed: the pod has a place as it is.": [node("a"), web()],
    "No fix is needed: the pod has a place by preemption.": [
        node("a"),
        pod("x", on="a", requests={"cpu": "4"}),
        web(requests={"cpu": "1"}, priority=5),
    ],
    "The pod is not waiting for a node.": [node("a"), web(on="a")],
    "No fix was found, as the cluster has no nodes.": [web()],
    "No small change was found that gives the pod a place.": [
        node("a"),
        web(volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "absent"}}]),
    ],
}


@pytest.mark.parametrize(("verdict", "cluster"), VERDICTS.items(), ids=VERDICTS)
def test_with_no_fix_the_verdict_says_why(verdict, cluster):
    found = findings(*cluster)
    assert (found.verdict, found.fixes) == (verdict, [])


def many_taints():
    return [*(node(f"n{i}", taints=[TAINT | {"value": f"t{i}"}]) for i in range(40)), web()]


def test_only_a_handful_is_offered():
    assert len(titles(*many_taints())) == 2


def test_a_search_that_runs_out_of_work_says_so(monkeypatch):
    monkeypatch.setattr(search, "MAX_WORK", 0)
    found = findings(*many_taints())
    assert not found.exhaustive
    assert "there may be other fixes" in found.notes[0]


def test_the_best_fix_yet_is_announced_and_called_one_only_when_it_is_proven():
    said = []
    found = findings(node("a", unschedulable=True), web(), so_far=said.append)
    assert found.fixes[0].title == "Uncordon a"
    assert list(dict.fromkeys(said)) == [
        "This gives default/web a place, and is still being checked: uncordon a.",
        "This fix works for default/web: uncordon a.",
    ]


def test_the_state_is_not_changed_and_answers_repeat():
    state = state_of(node("a", unschedulable=True), node("b", taints=[TAINT]), web())
    before, waiting = state.objects.all(), state.objects.of(Pod)["default/web"]
    first, second = (
        find_fixes(waiting, AnalysisContext(state, build_engine(), NOW)) for _ in range(2)
    )
    assert len(first.fixes) > 2
    assert (first, state.objects.all()) == (second, before)
