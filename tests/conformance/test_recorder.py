"""The recorder, on cases small enough to work out by hand."""

import pytest

from tests.conformance import extender
from tests.conformance.compare import compare
from tests.conformance.generator import Scenario
from tests.conformance.recorder import record
from tests.conformance.recording import FORMS, load
from tests.support.build import config


def node(name, cpu):
    status = {"allocatable": {"cpu": cpu, "memory": "8Gi", "pods": "10"}}
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status}


def pod(name, cpu, **spec):
    containers = [{"name": "main", "image": "app", "resources": {"requests": {"cpu": cpu}}}]
    spec["containers"] = containers
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}


def test_every_outcome_is_recorded_and_matched(api, tmp_path):
    scenario = Scenario(
        cluster=[node("small", "2"), node("big", "4"), pod("tenant", "3", nodeName="big")],
        probes=[
            pod("urgent", "4", priorityClassName="system-cluster-critical"),
            pod("anywhere", "1"),
            pod("too-big", "3"),
            pod("held", "1", schedulingGates=[{"name": "example.com/quota"}]),
            pod("invalid", "-1"),
        ],
    )
    record(api, scenario).save(tmp_path / "case.json.xz")
    recording = load(tmp_path / "case.json.xz")

    answers = {name.removeprefix("default/"): a for name, a in recording.expected.items()}
    assert answers["urgent"].preemption == {"node": "big", "victims": ["default/tenant"]}
    assert answers["anywhere"].feasible == ["big", "small"]
    assert answers["anywhere"].scores["small"]["TaintToleration"] == 300
    # It would fit on "big" had the victim not been put back.
    assert answers["too-big"].message.startswith("0/2 nodes are available: 2 Insufficient cpu.")
    assert answers["held"].outcome == "gated"
    assert (recording.unsteady, list(recording.refused)) == ([], ["default/invalid"])
    assert [compare(recording, form) for form in FORMS] == [{}, {}]


NOMINEES = {
    "waiting": ({}, "unschedulable"),
    "gated": ({"schedulingGates": [{"name": "example.com/quota"}]}, "fits"),
    "another scheduler's": ({"schedulerName": "another-scheduler"}, "fits"),
}


@pytest.mark.parametrize(("spec", "outcome"), NOMINEES.values(), ids=NOMINEES)
def test_only_a_queued_nominee_holds_room(api, spec, outcome):
    polite = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 10}
    polite |= {"metadata": {"name": "polite"}, "preemptionPolicy": "Never"}
    nominee = pod("nominee", "2", priorityClassName="polite", nodeSelector={"no": "where"}, **spec)
    nominee["status"] = {"nominatedNodeName": "only"}
    recording = record(api, Scenario([polite, node("only", "2"), nominee], [pod("web", "1")]))

    assert recording.expected["default/web"].outcome == outcome
    assert compare(recording, "served") == {}


def test_a_filter_without_its_pre_filter_fails_only_if_a_node_reaches_it(api):
    plugins = {"preFilter": {"disabled": [{"name": "InterPodAffinity"}]}}
    probes = [pod("fits", "1"), pod("too-big", "3")]
    settings = config(profiles=[{"plugins": plugins}])
    recording = record(api, Scenario([node("only", "2")], probes, settings))

    assert [a.outcome for a in recording.expected.values()] == ["error", "unschedulable"]
    assert compare(recording, "served") == {}


def test_both_schedulers_call_the_same_extender(api):
    url = f"{extender.HTTPS}/alpha"
    settings = {"urlPrefix": url, "enableHTTPS": True, "tlsConfig": {"caData": extender.CA_DATA}}
    settings |= {"filterVerb": "filter", "prioritizeVerb": "prioritize", "bindVerb": "bind"}
    extended = config(extenders=[settings | {"weight": 3}])
    nodes = [node(f"node-{i}", "2") for i in range(12)]
    recording = record(api, Scenario(nodes, [pod("web", "1")], extended))

    answer = recording.expected["default/web"]
    assert 1 < len(answer.feasible) < len(nodes)
    assert any(scores.get(f"Extender {url}") for scores in answer.scores.values())
    assert compare(recording, "served") == {}
