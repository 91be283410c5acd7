"""A scheduler on an imagined cluster and a virtual clock, and plugins made of a few lambdas."""

from datetime import timedelta

from scheduler_core.framework import plugin as points
from scheduler_core.framework.clock import VirtualClock
from scheduler_core.framework.results import Remedy, Scores
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.model.pod import Pod
from scheduler_core.simulate.writer import SimulatedWriter
from scheduler_core.state import Delete, Put
from tests.support.build import NOW, engine_of, object_of, state_of

# For a test that hangs only if the code is wrong.
PATIENCE_SECONDS = 30


def engine_with(*plugins, profile=None, **fields):
    """The default profile with these plugins added at every point that they extend."""
    enabled = [{"name": plugin.__name__} for plugin in plugins]
    sets = {"multiPoint": {"enabled": enabled}}
    if any(issubclass(plugin, points.QueueSort) for plugin in plugins):
        sets["multiPoint"]["disabled"] = [{"name": "PrioritySort"}]
    if binders := [{"name": p.__name__} for p in plugins if issubclass(p, points.Bind)]:
        sets["bind"] = {"enabled": binders}
    return engine_of(plugins, profiles=[{"plugins": sets} | (profile or {})], **fields)


def plugin_of(*bases, name="Mine", **members):
    return type(name, bases, members)


def everywhere(**hooks):
    """A plugin at every extension point that agrees to everything, except in `hooks`."""
    agreeable = {
        "pre_enqueue": lambda self, pod, state: None,
        "sort_key": lambda self, queued: (-queued.pod.priority,),
        "pre_filter": lambda self, cycle: 0,
        "filter": lambda self, cycle, data, nodes: [],
        "post_filter": lambda self, cycle, filtering: Remedy(),
        "pre_score": lambda self, cycle, nodes: 0,
        "score": lambda self, cycle, data, nodes: Scores(cycle.nodes.zeros),
        "reserve": lambda self, cycle, node: None,
        "unreserve": lambda self, cycle, node: None,
        "permit": lambda self, cycle, node, waiting: None,
        "pre_bind": lambda self, cycle, node, writer: None,
        "bind": lambda self, cycle, node, writer: False,
        "post_bind": lambda self, cycle, node: None,
    }
    return plugin_of(*points.EXTENSION_POINTS.values(), **agreeable | hooks)


def raising(error):
    def hook(*_):
        raise error

    return hook


class Rig:
    def __init__(self, *manifests, plugins=(), engine=None, **options):
        self.clock = VirtualClock(NOW)
        self.state = state_of(*manifests)
        self.results = []
        self.writes = []
        self.cluster = SimulatedWriter(self._write, lambda pod: self._write(Delete(Pod, pod.key)))
        self.scheduler = Scheduler(
            engine or engine_with(*plugins),
            self.state,
            self.cluster,
            self.results.append,
            clock=self.clock,
            **options,
        )

    def _write(self, change):
        self.writes.append(change)
        self.scheduler.notify(change)

    def run(self, seconds=0):
        """Let time pass, then work until nothing is left to do."""
        self.clock.advance_to(self.clock() + timedelta(seconds=seconds))
        for _ in range(2000):
            if not self.scheduler.step():
                return self
        raise AssertionError("the scheduler never comes to rest")

    def put(self, *manifests):
        for manifest in manifests:
            self.scheduler.notify(Put(object_of(manifest)))
        return self

    def delete(self, name):
        self.scheduler.notify(Delete(Pod, f"default/{name}"))
        return self

    def node_of(self, name):
        """Where the state has the pod, be it bound or only assumed."""
        return self.state.objects.get(Pod, name, "default").spec.node_name

    def place_of(self, name):
        queued = self.scheduler.queue.get(f"default/{name}")
        return queued and queued.place

    def attempts(self, name):
        return [result for result in self.results if result.pod.name == name]

    def steps(self, name):
        steps = self.attempts(name)[-1].decision.steps
        return [(step.point, step.plugin, step.result) for step in steps]

    @property
    def bound(self):
        return [result.pod.name for result in self.results if result.bound]
