"""A generated cluster under random change, beside a plain dict of what it should hold."""

import random
from datetime import UTC, datetime
from functools import cache

from msgspec.structs import replace

from scheduler_core import build_engine
from scheduler_core.model.pod import Pod
from scheduler_core.model.storage import PersistentVolume, PersistentVolumeClaim
from scheduler_core.state import ClusterState, Delete, Put
from scheduler_core.state.cluster import on_node
from tests.conformance.recording import COMMITTED, COMMITTED_SEEDS, load, path_of
from tests.support.build import NOW, snapshot_of

ENGINE = build_engine()


@cache
def recorded_cluster(theme, seed):
    """A generated cluster as the API server returned it, since it refuses some generated pods."""
    return snapshot_of(*load(path_of(COMMITTED, theme, seed)).served)


def answer(state, pod):
    """All that a decision says, as plain values."""
    decision = ENGINE.decide(state, pod, NOW)
    return {
        "nodes": decision.nodes,
        "node": decision.node,
        "blockers": sorted((b.plugin, b.caption, b.nodes.tolist()) for b in decision.blockers),
        "scores": {column.plugin: column.values.tolist() for column in decision.scores},
        "message": decision.message,
        "preemption": decision.preemption,
    }


def placed_pods(state):
    table = state.pods.table
    on_nodes = (info for name in state.nodes.names for info in state.pods.on_node(name))
    return {info.key: (info.pod, table.starts[table.slot_of[info.key]]) for info in on_nodes}


def node_name(pod):
    yield pod.spec.node_name


def pods_by_node(state):
    index = state.objects.index(Pod, node_name)
    return {node: dict(index[node]) for node in index}


class Churn:
    def __init__(self, theme, seed, often=("Pod", "Node")):
        self.random = random.Random(seed)
        self.often = often
        seeds = self.random.sample(COMMITTED_SEEDS, 2)
        first, second = (recorded_cluster(theme, each).objects for each in seeds)
        # Generated clusters share their names, so objects of one are updates to those of another.
        self.pool = {}
        for obj in (*first, *second):
            self.pool.setdefault(type(obj), []).append(obj)
        self.probes = [
            replace(pod, metadata=replace(pod.metadata, name=f"asking-{index}"))
            for index, pod in enumerate(self.pool[Pod])
            if pod.awaits_node
        ]
        self.state = ClusterState(first)
        self.confirmed = {(type(obj), obj.key): obj for obj in first}
        self.assumed = {}

    def fork(self, seed):
        twin = object.__new__(Churn)
        vars(twin).update(vars(self))
        twin.random, twin.state = random.Random(seed), self.state.fork()
        twin.confirmed, twin.assumed = self.confirmed.copy(), self.assumed.copy()
        return twin

    def rebuilt(self):
        objects = list((self.confirmed | self.assumed).values())
        self.random.shuffle(objects)
        return ClusterState(objects)

    def step(self):
        moves = [self.put, self.put, self.put, self.delete, self.assume, self.assume, self.settle]
        self.random.choice([*moves, self.start, self.terminate])()

    def start(self):
        placed = sorted(info.key for info in self.state.pods)
        if placed:
            pod = self.state.objects.get(Pod, self.random.choice(placed))
            time = datetime(2026, 1, self.random.randint(1, 28), tzinfo=UTC)
            self.confirm(replace(pod, status=replace(pod.status, start_time=time)))

    def terminate(self):
        placed = sorted(info.key for info in self.state.pods)
        if placed:
            pod = self.state.objects.get(Pod, self.random.choice(placed))
            self.confirm(replace(pod, metadata=replace(pod.metadata, deletion_timestamp=NOW)))

    def put(self):
        obj = self.draw()
        if self.random.random() < 0.3:
            labels = self.random.choice(self.pool[type(obj)]).metadata.labels
            obj = replace(obj, metadata=replace(obj.metadata, labels=labels))
        self.confirm(obj)

    def confirm(self, obj):
        self.state.apply(Put(obj))
        key = type(obj), obj.key
        self.confirmed[key] = obj
        held = self.assumed.pop(key, None)
        # Until the cluster reports the binding, an update leaves the pod where it was assumed.
        if isinstance(held, Pod) and obj.awaits_node and obj.metadata.uid == held.metadata.uid:
            self.assumed[key] = on_node(obj, held.spec.node_name)

    def delete(self):
        obj = self.draw()
        self.state.apply(Delete(type(obj), obj.key))
        self.confirmed.pop((type(obj), obj.key), None)
        self.assumed.pop((type(obj), obj.key), None)

    def assume(self):
        kind = self.random.choice([Pod, Pod, PersistentVolume, PersistentVolumeClaim])
        if kind is Pod and self.state.waiting and len(self.state.nodes):
            pod = self.state.waiting[self.random.choice(sorted(self.state.waiting))]
            obj = on_node(pod, self.random.choice(self.state.nodes.names))
        elif kind is not Pod and kind in self.pool:
            obj = self.random.choice(self.pool[kind])
        else:
            return
        self.state.assume(obj)
        self.assumed[kind, obj.key] = obj

    def settle(self):
        if not self.assumed:
            return
        key = self.random.choice(list(self.assumed))
        if self.random.random() < 0.5:
            self.state.forget(self.assumed.pop(key))
        else:
            self.confirm(self.assumed[key])

    def draw(self):
        common = [kind for kind in self.pool if kind.__name__ in self.often]
        kinds = common if self.random.random() < 0.6 else list(self.pool)
        return self.random.choice(self.pool[self.random.choice(kinds)])

    def check(self, probes=4):
        scratch = self.rebuilt()
        assert self.state.waiting == scratch.waiting
        assert placed_pods(self.state) == placed_pods(scratch)
        assert self.state.nominations == scratch.nominations
        assert pods_by_node(self.state) == pods_by_node(scratch)
        for pod in self.random.sample(self.probes, probes):
            assert answer(self.state, pod) == answer(scratch, pod), pod.key
