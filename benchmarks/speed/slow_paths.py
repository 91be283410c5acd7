"""The time of single decisions that preempt, or that need volumes or devices."""

import gc
import math
import time
from collections.abc import Iterator

from benchmarks.speed import slow_devices, slow_preemption, slow_volumes
from benchmarks.speed.figures import Figure, Setup
from benchmarks.speed.slow_cluster import NOW, Cluster, Workload
from scheduler_core import build_engine
from scheduler_core.framework.decision import Decision
from scheduler_core.framework.scheduler import Result, Scheduler
from scheduler_core.framework.trace import encode_trace
from scheduler_core.model.pod import Pod
from scheduler_core.simulate.writer import SimulatedWriter
from scheduler_core.state import ClusterState, Delete

WORKLOADS = (*slow_preemption.WORKLOADS, *slow_volumes.WORKLOADS, *slow_devices.WORKLOADS)
DECISIONS = 300
P99_MS = 100


def measure(setup: Setup) -> Iterator[Figure]:
    for workload in WORKLOADS:
        times, sizes = zip(*decisions(workload, setup), strict=True)
        ranked = sorted(times)
        yield Figure(f"{workload.name}: first", times[0], "ms")
        yield Figure(f"{workload.name}: p50", ranked[len(ranked) // 2], "ms")
        p99 = ranked[math.ceil(0.99 * len(ranked)) - 1]
        yield Figure(f"{workload.name}: p99", p99, "ms", at_most=P99_MS)
        yield Figure(f"{workload.name}: largest trace", max(sizes) / 1000, "KB")


def decisions(workload: Workload, setup: Setup) -> Iterator[tuple[float, int]]:
    """The milliseconds and trace bytes of each attempt, with the changes that it causes."""
    gc.collect()  # What the workload before left behind.
    cluster = Cluster(setup.nodes, setup.scaled(DECISIONS))
    workload.fill(cluster)
    made: list[tuple[Decision, int]] = []

    def record(result: Result) -> None:
        made.append((result.decision, len(encode_trace(result.decision))))

    writer = SimulatedWriter(
        lambda change: scheduler.notify(change), lambda pod: scheduler.notify(Delete(Pod, pod.key))
    )
    state = ClusterState(cluster.objects)
    scheduler = Scheduler(build_engine(), state, writer, record, clock=lambda: NOW)
    for _ in range(cluster.waiting):
        start = time.perf_counter()
        for scheduler.paused in (False, True):  # The second step takes in the first one's writes.
            scheduler.step()
        seconds, (decision, size) = time.perf_counter() - start, made.pop()
        if not workload.took_its_path(decision, state):
            raise RuntimeError(
                f"{workload.name}: {decision.pod} went another way "
                f"({decision.outcome}) {decision.message}"
            )
        yield 1000 * seconds, size
