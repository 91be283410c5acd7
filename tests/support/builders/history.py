"""Writing down what a cluster did, a minute at a time."""

from datetime import timedelta

from msgspec.structs import replace

from scheduler_core import build_engine
from scheduler_core.analysis.replay import Recording, replay
from scheduler_core.analysis.replay.player import play
from scheduler_core.analysis.replay.script import Script
from scheduler_core.controllers.api_server import known_as
from scheduler_core.model.meta import Condition
from scheduler_core.model.node import Node, NodeSpec
from scheduler_core.model.pod import Pod
from scheduler_core.plugins.presets import PRESETS
from scheduler_core.state import ClusterState, Delete, Put
from scheduler_core.state.cluster import on_node
from tests.support.build import NOW, node, object_of, pod, snapshot_of

SPREADING, PACKING = build_engine(), build_engine(PRESETS["bin-packing"])


def at(minute):
    return NOW + timedelta(minutes=minute)


def task(name, cpu, owner="ReplicaSet/web", uid=None, **fields):
    """A pod as the API server serves it. With no owner, it is a bare one."""
    meta = {"resourceVersion": "1", "uid": uid or f"uid-{name}"}
    if owner:
        kind, owner_name = owner.split("/")
        meta["ownerReferences"] = [{"kind": kind, "name": owner_name, "controller": True}]
    return pod(name, requests={"cpu": str(cpu), "memory": f"{2 * cpu}Gi"}, meta=meta, **fields)


def nodes_of(played):
    """A replacement is listed under the name of the pod that it stands for."""
    pods = played.state.objects.of(Pod).values()
    return {known_as(each).partition("/")[2]: each.spec.node_name for each in pods}


class Past:
    def __init__(self, *manifests):
        self.snapshot = snapshot_of(*manifests)
        self.journal = []
        self._state = ClusterState(self.snapshot.objects)

    def put(self, minute, *things):
        for thing in things:
            self._happen(minute, Put(object_of(thing) if isinstance(thing, dict) else thing))

    def delete(self, minute, name, kind=Pod):
        self._happen(minute, Delete(kind, self.get(name, kind).key if kind is Pod else name))

    def get(self, name, kind=Pod):
        return self._state.objects.of(kind)[f"default/{name}" if kind.namespaced else name]

    def bind(self, minute, name, node):
        self.put(minute, on_node(self.get(name), node))

    def start(self, minute, manifest, node):
        self.put(minute, manifest)
        self.bind(minute, manifest["metadata"]["name"], node)

    def status(self, minute, name, **fields):
        old = self.get(name)
        self.put(minute, replace(old, status=replace(old.status, **fields)))

    def stop(self, minute, name, reason=""):
        if reason:
            self.status(minute, name, conditions=(Condition("DisruptionTarget", "True", reason),))
        old = self.get(name)
        self.put(minute, replace(old, metadata=replace(old.metadata, deletion_timestamp=NOW)))

    def evict(self, minute, name, reason):
        self.stop(minute, name, reason)
        self.delete(minute, name)

    def mark(self, minute, name, *, cordoned=False, taints=()):
        self.put(minute, replace(self.get(name, Node), spec=NodeSpec(cordoned, taints)))

    def recording(self, minutes=120):
        return Recording(self.snapshot.objects, self.journal, NOW, at(minutes))

    def play(self, engine=SPREADING, minutes=120):
        return play(Script(self.recording(minutes)), engine)

    def compare(self, other=PACKING):
        return replay(self.recording(), SPREADING, other, "packing")

    def _happen(self, minute, change):
        self.journal.append((at(minute), change))
        self._state.apply(change)


def fragmenting():
    """Spread out, two small pods leave no node for the big one until minute 40."""
    past = Past(node("a"), node("b"))
    past.start(1, task("one", 1), "a")
    past.start(2, task("two", 1), "b")
    past.put(10, task("big", 4, "Job/train"))
    past.delete(40, "one")
    past.bind(40, "big", "a")
    return past
