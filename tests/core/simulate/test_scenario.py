"""Reading scenarios, and refusing those that cannot be taken."""

import pytest

from scheduler_core import InputError, build_engine
from scheduler_core.controllers import api_server
from scheduler_core.framework.config import SchedulerConfig
from scheduler_core.simulate import simulate
from scheduler_core.simulate.scenario import parse_scenario, scenario_from, to_document
from scheduler_core.simulate.steps import describe
from tests.support.build import NOW, config, pod, state_of
from tests.support.builders.explain import owned_by
from tests.support.builders.what_if import (
    N1,
    TWO,
    daemon,
    member,
    rehearsed,
    requesting,
    scale,
    static,
    workload,
)
from tests.support.manifests import manifest

PHRASES = {
    "drain n1 and n2": {"drain": ["n1", "n2"]},
    "cordon the nodes of pool p and a": {"cordon": {"pool": "p", "zone": "a"}},
    "uncordon n1": {"uncordon": "n1"},
    "remove the nodes of x=y": {"removeNodes": {"selector": {"x": "y"}}},
    "lose n1": {"loseNodes": "n1"},
    "lose a": {"loseZone": "a"},
    "add 2 nodes to pool p in a": {"addNodes": {"count": 2, "pool": "p", "zone": "a"}},
    "change the labels of n1": {"label": {"nodes": ["n1"], "remove": ["x"]}},
    "change the taints of n1": {"taint": {"nodes": ["n1"], "remove": ["x"]}},
    "scale web to 0": scale("web", 0),
    "request 500m cpu for web": requesting("web", cpu="500m"),
    "apply 1 manifest": {"apply": [pod("web")]},
    "reschedule web": {"reschedule": {"workload": "web"}},
}


def test_every_step_is_described_and_survives_being_stored():
    scenario = scenario_from({"steps": list(PHRASES.values()), "scheduler": {"weights": {"X": 0}}})
    assert describe(scenario) == [*PHRASES, "weigh X 0"]
    assert scenario_from(to_document(scenario)) == scenario


UNREADABLE = {
    "must be a mapping": "- drain: n1",
    "must hold one scenario, not 2": "steps: []\n---\nsteps: []",
    "kind: expected Scenario, not 'Pod'": "kind: Pod",
    r"steps\[0\].*drian": "steps: [{drian: n1}]",
    r"steps\[1\]: needs exactly one of": "steps: [{drain: n1}, {drain: n1, cordon: n2}]",
    r"steps\[0\].addNodes.count": "steps: [{addNodes: {count: 5001}}]",
    r"steps\[0\].scale.replicas": "steps: [{scale: {workload: web, replicas: -1}}]",
    "steps: must be at most 1,000": f"steps: [{'{drain: n1},' * 1001}]",
}


@pytest.mark.parametrize("error", UNREADABLE)
def test_a_file_that_is_no_scenario(error):
    with pytest.raises(InputError, match=f"^plan.yaml: .*{error}"):
        parse_scenario(UNREADABLE[error].encode(), "plan.yaml")


CLUSTER = [
    *TWO,
    member("web-1", "n1"),
    member("both-1", "n1"),
    member("both-2", "n1", kind="Job"),
    daemon("n1"),
    static("n2"),
    workload("web", kind="ReplicaSet")
    | {"metadata": {"name": "web-v1"} | owned_by("Deployment", "web")},
    manifest("v1", "LimitRange", "l", spec={"limits": [{"type": "Pod", "min": {"cpu": "100m"}}]}),
]
ON_N1 = {"nodes": ["n1"]}

IMPOSSIBLE = {
    "drain: names no nodes": {"drain": []},
    "cordon: no node is in the pool p": {"cordon": {"pool": "p"}},
    "loseNodes.selector: no node has these labels": {"loseNodes": {"selector": {"a": "b"}}},
    "label: changes nothing": {"label": ON_N1},
    "label.set.a: ": {"label": ON_N1 | {"set": {"a": "not a value"}}},
    "taint: changes nothing": {"taint": ON_N1},
    "taint: 'a=b' is not a taint": {"taint": ON_N1 | {"add": ["a=b"]}},
    "taint: 'a:Never' is not a taint: its effect": {"taint": ON_N1 | {"add": ["a:Never"]}},
    "addNodes: give `like` or `pool`": {"addNodes": {"like": "n1", "pool": "p"}},
    "addNodes.allocatable: needs cpu and memory": {"addNodes": {}},
    "scale: there is no workload wep; did you mean default/web": scale("wep", 1),
    "scale: both is ambiguous: write default/Deployment/both or default/Job/both": scale("both", 1),
    "scale: web-v1 belongs to a Deployment: write default/web": scale("web-v1", 1),
    "scale: DaemonSet default/agent has no replicas": scale("agent", 1),
    "setRequests.requests: names no resource": requesting("web"),
    "setRequests.requests.cpus: is neither a standard resource": requesting("web", cpus="1"),
    "setRequests.requests: LimitRange l needs a cpu request": requesting("web", cpu="1m"),
    "setRequests: Pod default/etcd-n2 is a static pod": requesting("etcd-n2", cpu="1"),
    "setRequests.container: must be main": {
        "setRequests": {"workload": "web", "requests": {"cpu": 1}, "container": "x"}
    },
    "apply: holds no manifests": {"apply": []},
    "apply.kind: is required": {"apply": [{"metadata": {}}]},
    "apply: Deployment default/x asks for more than": {"apply": [workload("x", 2_000_000_000)]},
    "reschedule: needs exactly one": {"reschedule": {}},
    "reschedule: there is no pod x": {"reschedule": {"pod": "x"}},
}


@pytest.mark.parametrize("error", IMPOSSIBLE)
def test_a_step_that_cannot_be_taken(error):
    with pytest.raises(InputError) as raised:
        rehearsed(CLUSTER, {"cordon": "n2"}, IMPOSSIBLE[error])
    assert str(raised.value).startswith(f"steps[1].{error}")


TOO_MUCH = {
    "add more than 5,000 nodes": [{"addNodes": {"like": "nowhere", "count": 3000}}] * 2,
    "make more than 100,000 pods": [scale(name, 50_000) for name in "abc"],
}


@pytest.mark.parametrize("error", TOO_MUCH)
def test_too_much_is_refused_before_the_first_step(error):
    with pytest.raises(InputError, match=error):
        rehearsed([N1], *TOO_MUCH[error])


@pytest.mark.parametrize(
    "step", [{"addNodes": {"like": "n1", "count": 3}}, {"apply": [workload("web", 3)]}]
)
def test_new_pods_are_counted_over_all_steps(monkeypatch, step):
    monkeypatch.setattr(api_server, "MAX_NEW_PODS", 4)
    cluster = [N1, workload("agent", kind="DaemonSet"), workload("db", 0)]
    rehearsed(cluster, scale("db", 1), step)
    with pytest.raises(InputError, match=r"^steps\[1\].*would make more than"):
        rehearsed(cluster, scale("db", 2), step)


def test_long_steps_can_be_cancelled():
    def cancel(done, total):
        raise KeyboardInterrupt

    scenario = scenario_from({"steps": [scale("web", 2000), {"drain": "nowhere"}]})
    with pytest.raises(KeyboardInterrupt):
        simulate(state_of(N1, workload("web")), build_engine(), NOW, scenario, progress=cancel)


def test_weights_come_after_the_config_and_the_preset():
    weights = {"ImageLocality": 0, "NodeResourcesFit": 7}
    given = config(profiles=[{"schedulerName": "mine"}])
    change = {"config": given, "preset": "bin-packing", "weights": weights}
    changed = scenario_from({"scheduler": change}).scheduler.applied_to(SchedulerConfig())
    state = state_of(*TWO, pod("web", schedulerName="mine"))
    decision = build_engine(changed).decide(state, state.waiting["default/web"], NOW)
    found = {column.plugin: column.weight for column in decision.scores}
    assert (decision.profile, found["NodeResourcesFit"]) == ("mine", 7)
    assert "ImageLocality" not in found
