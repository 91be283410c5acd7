"""Prometheus metrics, under kube-scheduler's names where it has one."""

from collections import Counter as Tally
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from scheduler_core.framework.scheduler import Result, Scheduler
from scheduler_core.live.records import Record
from scheduler_core.live.status import Status

_DECIDING = ("PreFilter", "Filter", "PreScore", "Score")
_QUEUES = ("active", "backoff", "unschedulable", "gated")


def _doubling(first: float, count: int) -> list[float]:
    return [first * 2**step for step in range(count)]


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        # `labels` validates its arguments on every call, and there are a dozen calls per pod.
        self._series = cache(lambda metric, *labels: metric.labels(*labels))
        self._attempts = Counter(
            "scheduler_schedule_attempts",
            "Attempts to schedule a pod.",
            ["result", "profile"],
            registry=registry,
        )
        self._attempt_seconds = self._histogram(
            "scheduler_scheduling_attempt_duration_seconds",
            "An attempt, with its binding.",
            _doubling(0.001, 15),
            "result",
            "profile",
        )
        self._algorithm_seconds = self._histogram(
            "scheduler_scheduling_algorithm_duration_seconds",
            "Filtering and scoring for one pod.",
            _doubling(0.001, 15),
        )
        self._point_seconds = self._histogram(
            "scheduler_framework_extension_point_duration_seconds",
            "All the plugins of one extension point.",
            _doubling(0.0001, 12),
            "extension_point",
            "profile",
        )
        self._pod_attempts = self._histogram(
            "scheduler_pod_scheduling_attempts", "Attempts until a pod was bound.", _doubling(1, 5)
        )
        self._victims = self._histogram(
            "scheduler_preemption_victims", "Victims of one preemption.", _doubling(1, 7)
        )
        self._preemptions = Counter(
            "scheduler_preemption_attempts", "Times that preemption was tried.", registry=registry
        )
        self._on_observed = Counter(
            "kscheduler_observed_decisions",
            "Other schedulers' decisions, by how they compare with ours.",
            ["agreement"],
            registry=registry,
        )
        self._pending = self._gauge("scheduler_pending_pods", "Pods in each queue.", "queue")
        self._rejected = self._gauge(
            "scheduler_unschedulable_pods", "Pods that a plugin rejects.", "plugin", "profile"
        )
        self._cached = self._gauge("scheduler_cache_size", "What is held in memory.", "type")
        self._leading = self._gauge("leader_election_master_status", "1 while leading.")
        self._connected = self._gauge("kscheduler_connected", "1 while the cluster is followed.")
        self._binding = self._gauge("kscheduler_scheduling", "1 while pods are being bound.")

    def render(self) -> bytes:
        """In Prometheus's text format. Any thread may call it."""
        return generate_latest(self._registry)

    def count_attempt(self, result: Result) -> None:
        decision = result.decision
        if decision.outcome == "gated":
            return
        label = "scheduled" if result.bound else "error" if result.errored else "unschedulable"
        seconds = decision.durations
        self._series(self._attempts, label, decision.profile).inc()
        self._series(self._attempt_seconds, label, decision.profile).observe(sum(seconds.values()))
        self._algorithm_seconds.observe(sum(seconds.get(point, 0) for point in _DECIDING))
        for point, spent in seconds.items():
            self._series(self._point_seconds, point, decision.profile).observe(spent)
        if result.bound:
            self._pod_attempts.observe(result.attempts)
        if "PostFilter" in seconds:
            self._preemptions.inc()
        if decision.preemption:
            self._victims.observe(len(decision.preemption.chosen.victims))

    def count_observed(self, record: Record) -> None:
        if record.agreement:
            self._on_observed.labels(record.agreement).inc()

    def update_gauges(self, status: Status, scheduler: Scheduler) -> None:
        for queue in _QUEUES:
            self._pending.labels(queue).set(status.queue[queue].size)
        rejected = Tally(
            (plugin.name, queued.pod.scheduler_name)
            for queued in scheduler.queue
            if queued.place == "unschedulable"
            for plugin in filter(None, queued.rejected_by)
        )
        self._rejected.clear()
        for labels, pods in rejected.items():
            self._rejected.labels(*labels).set(pods)
        self._cached.labels("nodes").set(len(scheduler.state.nodes))
        self._cached.labels("pods").set(len(scheduler.state.pods))
        self._leading.set(status.standing.leading)
        self._connected.set(status.health.connected)
        self._binding.set(status.phase == "scheduling")

    def _histogram(self, name: str, meaning: str, buckets: list[float], *labels: str) -> Histogram:
        return Histogram(name, meaning, labels, buckets=buckets, registry=self._registry)

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(name, meaning, labels, registry=self._registry)
