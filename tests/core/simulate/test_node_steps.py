"""Draining, losing, removing, adding, labelling and tainting nodes."""

import pytest

from scheduler_core import InputError, build_engine
from scheduler_core.model.node import Node
from scheduler_core.model.storage import CSINode
from scheduler_core.simulate import simulate
from scheduler_core.simulate.scenario import scenario_from
from tests.support.build import HOSTNAME, NOW, ZONE, node, pod, state_of
from tests.support.builders import devices
from tests.support.builders.autoscalers import node_claim, node_pool
from tests.support.builders.explain import TAINT, filler
from tests.support.builders.plugins import csi_node
from tests.support.builders.what_if import (
    EVERYTHING,
    LEAVING,
    N1,
    TWO,
    app,
    daemon,
    fates,
    member,
    outcome,
    pods_after,
    rehearsed,
    stateful,
    static,
    workload,
)
from tests.support.manifests import spread

WEB = member("web-1", "n1")
MIXED = [*TWO, WEB, pod("bare", on="n1"), daemon("n1"), static("n1")]
MOVED = {"web-1": "n1 > n2", "bare": "n1 > lost"}
AGENT = workload("agent", kind="DaemonSet")
EVEN = [spread(topologyKey=ZONE, labelSelector=app("web"))]
SPREAD = [*TWO, *(member(f"web-{i}", f"n{i}", topologySpreadConstraints=EVEN) for i in (1, 2))]
EVICTING = {"taint": {"nodes": ["n1"], "add": ["bad=yes:NoExecute"]}}
FOR_A_WHILE = [{"key": "bad", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 9}]

# The cluster, the steps, and the fates.
FATES = {
    "a drain": (MIXED, [{"drain": "n1"}], MOVED),
    "a removal": (MIXED, [{"removeNodes": ["n1"]}], MOVED),
    "a dead node": (MIXED, [{"loseNodes": {"selector": {HOSTNAME: "n1"}}}], MOVED),
    "a dead zone": (MIXED, [{"loseZone": "a"}], MOVED),
    "a NoExecute taint": (MIXED, [EVICTING], MOVED),
    "a cordon moves nothing, and turns pods away": (
        [N1, WEB, pod("late")],
        [{"cordon": "n1"}],
        {"late": "pending > unschedulable"},
    ),
    "an uncordon lets them in": (
        [node("n1", unschedulable=True), pod("late")],
        [{"uncordon": "n1"}],
        {"late": "pending > n1"},
    ),
    "an uncordon comes after the drain, and takes the pods that it stranded": (
        [*TWO, WEB, member("web-2", "n2")],
        [{"drain": ["n1", "n2"]}, {"uncordon": "n1"}],
        {"web-1": "n1 > n1", "web-2": "n2 > n1"},
    ),
    "a drain after an uncordon stands": (MIXED, [{"uncordon": "n1"}, {"drain": "n1"}], MOVED),
    "a drained node is then removed": (MIXED, [{"drain": "n1"}, {"removeNodes": "n1"}], MOVED),
    "a drained node then dies": (MIXED, [{"drain": "n1"}, {"loseZone": "a"}], MOVED),
    "a pod that tolerates everything goes back to its drained node": (
        [N1, member("web-1", "n1", tolerations=EVERYTHING)],
        [{"drain": "n1"}],
        {"web-1": "n1 > n1"},
    ),
    "it is never replaced on a dead node": (
        [*TWO, member("web-1", "n1", tolerations=EVERYTHING)],
        [{"cordon": "n1"}, {"loseNodes": "n1"}],
        {"web-1": "n1 > lost"},
    ),
    "until that node is removed": (
        [*TWO, member("web-1", "n1", tolerations=EVERYTHING)],
        [{"loseNodes": "n1"}, {"removeNodes": "n1"}],
        {"web-1": "n1 > n2"},
    ),
    "a toleration with a time limit only delays": (
        [N1, member("web-1", "n1", tolerations=FOR_A_WHILE)],
        [EVICTING],
        {"web-1": "n1 > n1"},
    ),
    "a NoSchedule taint moves nothing": (
        MIXED,
        [{"taint": {"zone": "a", "add": ["bad:NoSchedule"]}}],
        {},
    ),
    "a taint is lifted": (
        [node("n1", taints=TAINT), pod("late")],
        [{"taint": {"nodes": ["n1"], "remove": ["gpu"]}}],
        {"late": "pending > n1"},
    ),
    "a label lets a pod in, and its removal throws none out": (
        [
            node("n1", labels={"old": "yes"}),
            member("web-1", "n1", nodeSelector={"old": "yes"}),
            pod("late", nodeSelector={"new": "yes"}),
        ],
        [{"label": {"nodes": ["n1"], "set": {"new": "yes"}, "remove": ["old"]}}],
        {"late": "pending > n1"},
    ),
    "a dead zone still counts for spread": (
        SPREAD,
        [{"loseZone": "a"}],
        {"web-1": "n1 > unschedulable"},
    ),
    "a removed one does not": (SPREAD, [{"removeNodes": {"zone": "a"}}], {"web-1": "n1 > n2"}),
    "only a StatefulSet has yet to replace a terminating pod": (
        [*TWO, member("web-1", "n1", meta=LEAVING), stateful("db-0", "n1", meta=LEAVING)],
        [{"drain": "n1"}],
        {"db-0": "n1 > n2"},
    ),
    "a finished pod is nobody's concern": (
        [*TWO, pod("done", on="n1", status={"phase": "Succeeded"})],
        [{"drain": "n1"}],
        {},
    ),
    "a node is replaced by its copy": (
        [N1, WEB],
        [{"removeNodes": "n1"}, {"addNodes": {"like": "n1"}}],
        {"web-1": "n1 > new-node-1"},
    ),
    "a new node's daemons come before a pod that has waited": (
        [N1, AGENT, daemon("n1"), filler("big", None, priority=0)],
        [{"addNodes": {"like": "n1"}}],
        {"big": "pending > unschedulable"},
    ),
    "a daemon that is too big for a new node": (
        [N1, AGENT, daemon("n1")],
        [{"addNodes": {"allocatable": {"cpu": "500m", "memory": "1Gi"}}}],
        {"agent-new-node-1": "new > unschedulable"},
    ),
}


@pytest.mark.parametrize("name", FATES)
def test_fates(name):
    cluster, steps, expected = FATES[name]
    assert fates(cluster, *steps) == expected


COPY = {"addNodes": {"like": "n1"}}
ON_N1 = {"agent-n1": "n1"}
ON_BOTH = ON_N1 | {"agent-new-node-1": "new-node-1"}
LABELLED = workload("agent", kind="DaemonSet", nodeSelector={"watch": "yes"})

# The cluster, the steps, and every pod's node afterwards.
RESIDENTS = {
    "a drain leaves them": (
        [N1, daemon("n1"), static("n1")],
        [{"drain": "n1"}],
        ON_N1 | {"etcd-n1": "n1"},
    ),
    "they go with their node": ([*TWO, daemon("n1"), static("n1")], [{"removeNodes": "n1"}], {}),
    "a NoExecute taint ends a daemon, but no static pod": (
        [*TWO, daemon("n1"), static("n1")],
        [EVICTING],
        {"etcd-n1": "n1"},
    ),
    "a new node gets its daemons": ([N1, AGENT, daemon("n1")], [COPY], ON_BOTH),
    "also from a template alone": ([N1, AGENT], [COPY], {"agent-new-node-1": "new-node-1"}),
    "also from pods alone": ([N1, daemon("n1")], [COPY], ON_BOTH),
    "and its static pods": (
        [N1, static("n1")],
        [COPY],
        {"etcd-n1": "n1", "etcd-new-node-1": "new-node-1"},
    ),
    "but none that its taints turn away": (
        [N1, daemon("n1"), workload("other", kind="DaemonSet")],
        [{"addNodes": {"like": "n1", "taints": ["gpu:NoSchedule"]}}],
        ON_N1,
    ),
    "a label brings a daemon": (
        [*TWO, LABELLED],
        [{"label": {"nodes": ["n1"], "set": {"watch": "yes"}}}],
        ON_N1,
    ),
    "and its removal ends one": (
        [node("n1", labels={"watch": "yes"}), LABELLED, daemon("n1")],
        [{"label": {"nodes": ["n1"], "remove": ["watch"]}}],
        {},
    ),
    "a daemon's name is taken": (
        [N1, daemon("n1"), pod("agent-new-node-1", on="n1")],
        [COPY],
        ON_N1 | {"agent-new-node-1": "n1", "agent-new-node-1-2": "new-node-1"},
    ),
}


@pytest.mark.parametrize("name", RESIDENTS)
def test_daemons_and_static_pods(name):
    cluster, steps, expected = RESIDENTS[name]
    assert pods_after(cluster, *steps) == expected


def added(cluster, *steps):
    run = rehearsed(cluster, *steps)
    old = run.sandbox.before.objects.of(Node)
    return [each for each in run.state.nodes.objects if each.name not in old]


def test_a_pool_s_copies_go_round_its_living_zones():
    pool = [node(f"n{zone}", zone=zone, labels={"pool": "p"}) for zone in "abc"]
    nodes = added(pool, {"loseZone": "b"}, {"addNodes": {"pool": "p", "count": 3}})
    assert [(each.name, each.zone) for each in nodes] == [
        ("new-p-1", "a"),
        ("new-p-2", "c"),
        ("new-p-3", "a"),
    ]


def test_a_copy_has_its_model_s_kind_but_not_its_fate():
    passing = [{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]
    labels = {"topology.disk/zone": "a", "topology.disk/node": "n1"}
    model = node("n1", zone="a", labels=labels, unschedulable=True, taints=TAINT + passing)
    step = {"like": "n1", "zone": "z", "labels": {"x": "y"}, "allocatable": {"cpu": "9"}}
    (copy,) = added([model], {"addNodes": step})
    assert copy.metadata.labels == {
        HOSTNAME: "new-node-1",
        ZONE: "z",
        "topology.disk/zone": "z",
        "topology.disk/node": "new-node-1",
        "x": "y",
    }
    assert (copy.spec.unschedulable, [taint.key for taint in copy.spec.taints]) == (False, ["gpu"])
    assert [str(amount) for amount in copy.status.allocatable.values()] == ["9", "8Gi", "110"]


def test_a_copy_has_drivers_and_devices_of_its_own():
    gpus = [devices.device_class(), devices.device_slice("n1", devices.gpus(1))]
    wanting = [devices.held("n1", "gpu-0"), devices.claim(devices.ask()), devices.user()]
    run = rehearsed([N1, csi_node(limit=3), *gpus, *wanting], COPY)
    assert run.placements == {"default/web": "new-node-1"}
    assert "new-node-1" in run.state.objects.of(CSINode)


def test_a_new_node_takes_no_name_that_is_or_was_in_use():
    cluster = [N1, node("new-node-1"), node("new-node-2")]
    nodes = added(cluster, {"removeNodes": "new-node-1"}, COPY, COPY)
    assert [each.name for each in nodes] == ["new-node-3", "new-node-4"]


NOTES = {
    "evicted again": FATES["a toleration with a time limit only delays"][:2],
    "Tolerations let default/web-1": FATES[
        "a pod that tolerates everything goes back to its drained node"
    ][:2],
    "lacks some DaemonSets": (
        [N1, daemon("n1")],
        [{"addNodes": {"allocatable": {"cpu": "1", "memory": "1Gi"}}}],
    ),
}


@pytest.mark.parametrize("words", NOTES)
def test_notes(words):
    cluster, steps = NOTES[words]
    (note,) = outcome(cluster, *steps).notes
    assert words in note


def test_a_copy_that_inherits_nothing_has_only_what_the_step_gives():
    model = node("n1", labels={"pool": "old", "disk": "ssd"}, taints=TAINT)
    model["status"]["allocatable"]["nvidia.com/gpu"] = "1"
    step = {"like": "n1", "inherit": False, "labels": {"pool": "fresh"}, "zone": "b"}
    step["allocatable"] = {"cpu": "2", "memory": "4Gi", "pods": "9"}
    scenario = scenario_from({"steps": [{"addNodes": step}]})
    state = simulate(state_of(model, daemon("n1")), build_engine(), NOW, scenario).state
    new = state.objects.get(Node, "new-fresh-1")
    assert new.metadata.labels == {"pool": "fresh", ZONE: "b", HOSTNAME: new.name}
    assert (list(new.status.allocatable), new.spec.taints) == (["cpu", "memory", "pods"], ())
    assert [info.pod.is_daemon for info in state.pods.on_node(new.name)] == [True]


def test_the_nodes_on_their_way_can_be_added_without_autoscaling():
    cluster = node_pool(), node_claim("soon"), node_claim("stuck", minutes=60), pod("waiting")
    scenario = scenario_from({"steps": [{"addNodes": {"incoming": True}}], "noAutoscaling": True})
    simulation = simulate(state_of(*cluster), build_engine(), NOW, scenario)
    assert list(simulation.state.nodes.names) == ["soon"]
    assert simulation.placements == {"default/waiting": "soon"}


@pytest.mark.parametrize(
    ("step", "problem"),
    [
        ({"incoming": True, "pool": "a"}, "has `incoming` beside other fields"),
        ({"like": "n1", "inherit": False}, "needs cpu and memory under allocatable"),
    ],
)
def test_fields_of_add_nodes_that_do_not_go_together(step, problem):
    with pytest.raises(InputError, match=rf"steps\[0\].addNodes.*{problem}"):
        scenario_from({"steps": [{"addNodes": step}]})
