"""Plans that are applied to the demo, whose clock moves whenever the run asks whether to stop."""

from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from scheduler_core import build_engine
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.demo.link import LiveDemo
from scheduler_core.framework.clock import VirtualClock
from scheduler_core.live.evict import MemoryProgressStore, Pace, apply_plan
from scheduler_core.model.pod import Pod
from scheduler_core.model.workloads import Job
from scheduler_core.rebalance.descheduler.default_evictor import EVICT
from scheduler_core.rebalance.planner import make_plan
from scheduler_core.rebalance.policy import policy_from
from scheduler_core.state import ClusterState

NOW = datetime(2026, 3, 5, 14, 30, 7, tzinfo=UTC)
ENGINE = build_engine()
PACE = Pace(pause_seconds=0, pending_seconds=5, ready_seconds=10)


def policy_document(strategy, evictor=None, **args):
    """With one deschedule strategy. A `labelSelector` goes to the evictor."""
    evictor = (evictor or {}) | {key: args.pop(key) for key in {"labelSelector"} & set(args)}
    configs = [{"name": "DefaultEvictor", "args": evictor}, {"name": strategy, "args": args}]
    plugins = {"deschedule": {"enabled": [strategy]}}
    profile = {"name": "test", "pluginConfig": configs, "plugins": plugins}
    return {
        "apiVersion": "descheduler/v1alpha2",
        "kind": "DeschedulerPolicy",
        "profiles": [profile],
    }


class Stage(MemoryProgressStore):
    """`on` maps `claim`, or a state that is noted, to what happens the first time."""

    def __init__(self):
        super().__init__()
        self.demo, self.clock = LiveDemo(NOW), VirtualClock(NOW)
        self.demo.advance_to(NOW)
        with self.demo.locked() as cluster:
            self.cluster = cluster
        self.link = self.demo.eviction_link()
        self.on, self.notes = {}, []

    def plan(self, policy):
        state = ClusterState(self.demo.snapshot().objects)
        self.policy = policy
        self.entries = make_plan(policy, AnalysisContext(state, ENGINE, self.clock())).evictions
        return self.entries

    def plan_restarting(self, app, most=2, **args):
        selector = {"matchLabels": app.selector}
        if app.kind is Job:
            for pod in self.cluster.pods(app):
                marked = replace(pod.metadata, annotations={EVICT: ""})
                self.cluster.put(replace(pod, metadata=marked))
        allowed = {"evictDaemonSetPods": True, "evictSystemCriticalPods": True}
        document = policy_document(
            "PodLifeTime", allowed, labelSelector=selector, maxPodLifeTimeSeconds=1, **args
        )
        del self.plan(policy_from(document))[most:]
        assert len(self.entries) == most

    def apply(self, pace=PACE):
        link, self.link = self.link, self.demo.eviction_link()
        return apply_plan(
            self.entries, self.policy, ENGINE, link, self, pace, clock=self.clock, poll_seconds=0
        )

    def untouched(self):
        pods = self.cluster.of(Pod).values()
        staying = {pod.metadata.uid for pod in pods if not pod.terminating}
        return [entry.uid in staying for entry in self.entries]

    def claim(self, entry):
        self.on.pop("claim", lambda: None)()
        return super().claim(entry)

    def save(self, progress):
        self.on.pop(progress.state, lambda: None)()
        self.notes.append(progress)
        super().save(progress)

    def stop_reason(self):
        self.clock.advance_to(self.clock() + timedelta(seconds=1))
        self.demo.advance_to(self.clock())
        return super().stop_reason()
