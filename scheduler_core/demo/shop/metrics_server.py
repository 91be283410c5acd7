"""The demo's metrics-server. Usage follows a daily cycle, and is seldom close to the requests."""

from collections import defaultdict
from datetime import datetime, timedelta
from zlib import crc32

import numpy as np

from scheduler_core.analysis.usage.rollup import DAY_SECONDS, Rollup, WorkloadContainer, roll_up
from scheduler_core.analysis.usage.samples import WARM_UP_SECONDS
from scheduler_core.demo.shop.control_plane import DemoControlPlane
from scheduler_core.model.meta import ObjectMeta
from scheduler_core.model.metrics import (
    NODE_POLL_SECONDS,
    POD_POLL_SECONDS,
    ContainerMetrics,
    NodeMetrics,
    PodMetrics,
)
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Container, Pod
from scheduler_core.model.quantity import CPU, MEMORY, Quantity, ResourceList, to_amount
from scheduler_core.model.requests import pod_requests
from scheduler_core.model.workloads import workload_of
from scheduler_core.state import Put
from scheduler_core.state.arrays import Ints

# The shares of its requested CPU and memory that a workload uses at the day's peak.
_PEAK_SHARES = {
    "shop/storefront": (0.34, 0.42),
    "shop/checkout": (0.22, 0.36),
    "shop/catalog": (0.45, 0.3),
    "shop/cart": (0.3, 0.45),
    "shop/image-resizer": (0.3, 0.35),
    "payments/fraud-check": (0.16, 0.28),
    "fulfilment/order-events": (0.25, 0.4),
    "fulfilment/orders": (0.3, 0.4),
    "data/clickstream": (0.35, 0.4),
    "monitoring/prometheus": (0.4, 0.5),
    "data/kafka": (0.4, 0.76),
    "ml/notebooks": (0.06, 0.2),
    "ml/feature-store": (1.7, 0.93),
}
_DEFAULT_PEAK_SHARES = 0.78, 0.78
_PEAK_HOUR = 18
_SYSTEM_USAGE = 140, 700 << 20
_HOT_SHARE = 0.8
_SILENT_FOR = timedelta(minutes=25)
_LAG = timedelta(seconds=8)
_PAST_DAYS = 7
_PAST_INTERVAL_SECONDS = 3 * POD_POLL_SECONDS
_WINDOW = "15s"


class MetricsServer:
    """One general node has a runaway process outside its pods, and another has gone silent."""

    def __init__(self, cluster: DemoControlPlane, seed: int) -> None:
        self._cluster = cluster
        self._seed = seed
        self._next_nodes = self._next_pods = cluster.now
        self._silent_since = cluster.now - _SILENT_FOR
        pods = self.running()

        def requested_share(node: Node) -> tuple[float, str]:
            requested = sum(pod_requests(pod)[0].get(CPU, 0) for pod in pods[node.name])
            return requested / node.status.allocatable[CPU].milli, node.name

        general = (node for node in cluster.of(Node).values() if node.pool == "general")
        *_, self._silent, _ = names = [node.name for node in sorted(general, key=requested_share)]
        self._hot = names[0]

    def poll(self) -> None:
        """Writes the samples that are due."""
        cluster, now = self._cluster, self._cluster.now
        if now < self._next_nodes:
            return
        self._next_nodes = now + timedelta(seconds=NODE_POLL_SECONDS)
        running, of_pods = self.running(), dict[str, PodMetrics]()
        for node in cluster.of(Node).values():
            time = self.last_heard(node.name)
            samples = [self._of_pod(pod, time) for pod in running[node.name]]
            of_pods |= {sample.key: sample for sample in samples}
            if node.name != self._silent or node.name not in cluster.of(NodeMetrics):
                cluster.record(Put(self._of_node(node, samples, time)))
        if now >= self._next_pods:
            self._next_pods = now + timedelta(seconds=POD_POLL_SECONDS)
            for gone in [old for key, old in cluster.of(PodMetrics).items() if key not in of_pods]:
                cluster.delete(gone)
            for sample in of_pods.values():
                cluster.record(Put(sample))

    def running(self) -> dict[str, list[Pod]]:
        """By node."""
        found = defaultdict(list)
        for pod in self._cluster.of(Pod).values():
            if pod.status.phase == "Running":
                found[pod.spec.node_name].append(pod)
        return found

    def last_heard(self, node: str) -> datetime:
        return self._silent_since if node == self._silent else self._cluster.now - _LAG

    def use(self, pod: Pod, container: Container, seconds: Ints) -> tuple[Ints, Ints]:
        """Millicores and bytes, at those Unix times."""
        workload = f"{pod.namespace}/{workload_of(pod)[1]}"
        cpu_share, memory_share = (
            _DEFAULT_PEAK_SHARES
            if container.is_sidecar
            else _PEAK_SHARES.get(workload, _DEFAULT_PEAK_SHARES)
        )
        own = crc32(f"{self._seed}/{pod.key}/{container.name}".encode()) / 2**32
        day = (1 + np.cos((seconds / 3600 - _PEAK_HOUR) * np.pi / 12)) / 2
        noise = np.sin(seconds % 1_000_003 * 12.9898 + own * 1000) * 43758.5453 % 1
        cpu = cpu_share * (0.45 + 0.55 * day) * (0.8 + 0.1 * own + 0.25 * noise + 0.3 * noise**40)
        memory = memory_share * (0.88 + 0.08 * day + 0.04 * own + 0.02 * noise)
        requests = container.resources.requests
        millicores, kib = cpu * requests[CPU].milli, memory * requests[MEMORY].value / 1024
        return millicores.astype(np.int64), kib.astype(np.int64) * 1024

    def _of_pod(self, pod: Pod, time: datetime) -> PodMetrics:
        seconds, containers = np.array([int(time.timestamp())]), []
        for container in pod.spec.containers + pod.spec.init_containers:
            cpu, memory = self.use(pod, container, seconds)
            containers.append(ContainerMetrics(container.name, _usage(int(cpu[0]), int(memory[0]))))
        meta = ObjectMeta(pod.name, namespace=pod.namespace)
        return PodMetrics(meta, time, _WINDOW, tuple(containers))

    def _of_node(self, node: Node, samples: list[PodMetrics], time: datetime) -> NodeMetrics:
        cpu = _SYSTEM_USAGE[0] + sum(sample.used(CPU) for sample in samples)
        memory = _SYSTEM_USAGE[1] + sum(sample.used(MEMORY) for sample in samples)
        most = to_amount(CPU, node.status.allocatable[CPU].milli)
        if node.name == self._hot:
            cpu = int(_HOT_SHARE * most + (1 - _HOT_SHARE) * cpu)
        return NodeMetrics(ObjectMeta(node.name), time, _WINDOW, _usage(min(cpu, most), memory))


def _usage(millicores: int, size: int) -> ResourceList:
    kib = size // 1024
    return {CPU: Quantity.from_milli(millicores), MEMORY: Quantity(f"{kib}Ki", kib * 1024_000)}


def past_usage(metrics: MetricsServer) -> dict[int, Rollup]:
    """The last week's rollups by day, for the pods that run now. Computed at once, not polled."""
    containers, tables = list[WorkloadContainer](), []
    for node, pods in metrics.running().items():
        end = int(metrics.last_heard(node).timestamp())
        week = np.arange(end - _PAST_DAYS * DAY_SECONDS, end, _PAST_INTERVAL_SECONDS)
        for pod in pods:
            assert pod.status.start_time
            seconds = week[week >= pod.status.start_time.timestamp() + WARM_UP_SECONDS]
            for container in pod.spec.containers + pod.spec.init_containers:
                rows = np.full_like(seconds, len(containers))
                containers.append(
                    WorkloadContainer(pod.namespace, *workload_of(pod), container.name)
                )
                tables.append(np.stack([rows, seconds, *metrics.use(pod, container, seconds)]))
    table = np.concatenate(tables, axis=1)
    days = table[1] // DAY_SECONDS
    return {
        day: roll_up(containers, *table[:, days == day])
        for day in range(days.min(), days.max() + 1)
    }
