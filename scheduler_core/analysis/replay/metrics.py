"""Records a replay's metrics: Pending pods, waiting time and utilization."""

from datetime import datetime
from statistics import fmean

from scheduler_core.analysis.replay.script import Script
from scheduler_core.model.pod import Pod
from scheduler_core.model.quantity import CPU, MEMORY
from scheduler_core.simulate.measures import GPU, Measures, ResultStruct, measure
from scheduler_core.state import Change, ClusterState, Put

INTERVALS = 120


class TimeSeries(ResultStruct, frozen=True):
    """Each has a value for each of the replay's times."""

    pending: list[int]
    waited_seconds: list[float]
    """By all pods together, since the start."""
    nodes_in_use: list[int]
    cpu_percent: list[float]
    memory_percent: list[float]
    gpu_percent: list[float]
    stranded_gpus: list[int]


class Totals(ResultStruct, frozen=True):
    """The figures for a whole run."""

    placed: int
    pending: int
    """At the end."""
    left_waiting: int
    """Pods that were deleted before they got a node."""
    preempted: int
    displaced: int
    """Pods whose node was drained or lost."""
    lost: int
    """Those of the preempted and displaced that have no controller to bring them back."""
    waited_seconds: float
    longest_wait_seconds: float
    """Of the pods that got a node."""
    mean_nodes_in_use: float
    mean_cpu_percent: float
    mean_memory_percent: float
    mean_gpu_percent: float
    gpus: int
    """At the end, like the next two."""
    free_gpus: int
    stranded_gpus: int

    @property
    def unplaced(self) -> int:
        return self.pending + self.left_waiting + self.lost

    @property
    def has_gpus(self) -> bool:
        return bool(self.gpus or self.mean_gpu_percent)


class RunMetrics(ResultStruct, frozen=True):
    """The metrics of one run, under one config or as recorded."""

    totals: Totals
    series: TimeSeries


def sample_times(start: datetime, end: datetime) -> list[datetime]:
    return [start + (end - start) * step / INTERVALS for step in range(INTERVALS + 1)]


class MetricsRecorder:
    """Observes a run's changes. Waiting time is counted exactly, and the rest is sampled."""

    def __init__(self, script: Script, state: ClusterState) -> None:
        self._state, self._per_gpu, self._start = state, script.per_gpu, script.start
        self._due = sample_times(script.start, script.end)[::-1]
        self._now = 0.0
        self._since = {key: (pod.metadata.uid, 0.0) for key, pod in state.waiting.items()}
        self._placed = self._left_waiting = 0
        self._waited = self._longest = 0.0
        self._samples: list[tuple[Measures, float]] = []
        self._sampled_revision = -1

    def advance_to(self, time: datetime) -> bool:
        """Call it before the changes of that time. True if a sample fell due."""
        before = len(self._due)
        while self._due and self._due[-1] < time:
            self._sample()
        self._pass_time(time)
        return len(self._due) < before

    def observe(self, change: Change) -> None:
        if change.kind is not Pod:
            return
        pod = change.obj if isinstance(change, Put) and isinstance(change.obj, Pod) else None
        if change.key in self._since:
            uid, since = self._since[change.key]
            same = pod if pod and pod.metadata.uid == uid else None
            if same and same.awaits_node:
                return
            del self._since[change.key]
            if same and same.spec.node_name:
                self._placed += 1
                self._longest = max(self._longest, self._now - since)
            else:
                self._left_waiting += 1
        if pod and pod.awaits_node:
            self._since[change.key] = pod.metadata.uid, self._now

    def finish(self, preempted: int, displaced: int, lost: int) -> RunMetrics:
        while self._due:
            self._sample()
        samples = [each for each, _ in self._samples]
        series = TimeSeries(
            [each.pending for each in samples],
            [round(waited, 3) for _, waited in self._samples],
            [each.nodes_in_use for each in samples],
            [round(each.percent(CPU), 2) for each in samples],
            [round(each.percent(MEMORY), 2) for each in samples],
            [round(each.percent(GPU), 2) for each in samples],
            [each.stranded_gpus for each in samples],
        )
        last = samples[-1]
        totals = Totals(
            placed=self._placed,
            pending=last.pending,
            left_waiting=self._left_waiting,
            preempted=preempted,
            displaced=displaced,
            lost=lost,
            waited_seconds=series.waited_seconds[-1],
            longest_wait_seconds=round(self._longest, 3),
            mean_nodes_in_use=round(fmean(series.nodes_in_use), 2),
            mean_cpu_percent=round(fmean(series.cpu_percent), 2),
            mean_memory_percent=round(fmean(series.memory_percent), 2),
            mean_gpu_percent=round(fmean(series.gpu_percent), 2),
            gpus=last.allocatable[GPU],
            free_gpus=max(last.allocatable[GPU] - last.requested[GPU], 0),
            stranded_gpus=last.stranded_gpus,
        )
        return RunMetrics(totals, series)

    def _pass_time(self, time: datetime) -> None:
        now = (time - self._start).total_seconds()
        self._waited += len(self._since) * (now - self._now)
        self._now = now

    def _sample(self) -> None:
        self._pass_time(self._due.pop())
        unchanged = self._state.revision == self._sampled_revision
        taken = self._samples[-1][0] if unchanged else measure(self._state, self._per_gpu)
        self._samples.append((taken, self._waited))
        self._sampled_revision = self._state.revision
