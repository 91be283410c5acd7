"""Victims and their replacements must be known by what the real control plane writes."""

from scheduler_core.analysis.replay import Recording, replay
from scheduler_core.framework.clock import wall_clock
from scheduler_core.model.pod import Pod
from scheduler_core.state import Put
from tests.support.build import node, pod
from tests.support.builders.history import PACKING, SPREADING
from tests.support.cluster.kubelet import kubelets
from tests.support.cluster.observing import priority_classes, watching
from tests.support.manifests import container, manifest
from tests.support.waiting import eventually

PODS = "/api/v1/namespaces/default/pods"


def replica_set(name):
    labels = {"app": name}
    spec = {"containers": [container({"cpu": "1", "memory": "2Gi"})]}
    template = {"metadata": {"labels": labels}, "spec": spec}
    spec = {"replicas": 1, "selector": {"matchLabels": labels}, "template": template}
    return manifest("apps/v1", "ReplicaSet", name, {"namespace": "default"}, spec=spec)


def until_bound(watcher, pods):
    def bound():
        seen = (change.obj for _, change, _ in watcher.entries if isinstance(change, Put))
        return {obj.name for obj in seen if isinstance(obj, Pod) and obj.spec.node_name}

    eventually(lambda: len(bound()) == pods)


def test_a_preemption_and_a_drain(api):
    with (
        watching(api, [node("a"), node("b"), *priority_classes()]) as watcher,
        api.controller_manager("replicaset-controller"),
        kubelets(api),
    ):
        start = wall_clock()
        for number, name in enumerate(("web", "cart"), 1):
            api.create(replica_set(name))
            until_bound(watcher, number)
        job = {"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "j", "controller": True}
        meta = {"ownerReferences": [job]}
        big = pod("big", requests={"cpu": "4"}, meta=meta, priorityClassName="high")
        api.create(big)
        drained = {"a": "b", "b": "a"}[watcher.until(big).spec.node_name]
        until_bound(watcher, 4)
        api.create(node("c"))
        api.call("PATCH", f"/api/v1/nodes/{drained}", {"spec": {"unschedulable": True}})
        watcher.until(node(drained), lambda heard: heard.spec.unschedulable)
        for each in api.call("GET", f"{PODS}?fieldSelector=spec.nodeName={drained}")["items"]:
            name = each["metadata"]["name"]
            api.call("POST", f"{PODS}/{name}/eviction", manifest("policy/v1", "Eviction", name))
        until_bound(watcher, 6)
    journal = [entry[:2] for entry in watcher.entries]
    recording = Recording(watcher.snapshot.objects, journal, start, wall_clock())
    result = replay(recording, SPREADING, PACKING)
    recorded, packed = result.recorded.totals, result.other.totals
    assert (recorded.placed, recorded.preempted, recorded.displaced) == (6, 1, 2)
    assert (result.current.totals.preempted, packed.preempted) == (1, 0)
    # Three pods were wanted, however often they were replaced.
    assert result.comparable == 3
    assert (packed.pending, result.other.series.cpu_percent[-1]) == (0, 75)
