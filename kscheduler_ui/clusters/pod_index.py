"""The pods in name order, with what lists filter by, kept up to date change by change."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from scheduler_core.model.pod import Pod
from scheduler_core.model.workloads import workload_of

STATUSES = {
    "pending": "Pending",
    "starting": "Not started",
    "running": "Running",
    "terminating": "Terminating",
    "finished": "Finished",
}


class PodRow(NamedTuple):
    key: str
    namespace: str
    status: str
    node: str
    workload: str
    """As `Kind/name`."""
    pod: Pod


def status_of(pod: Pod) -> str:
    if pod.finished:
        return "finished"
    if pod.terminating:
        return "terminating"
    if not pod.spec.node_name:
        return "pending"
    return "starting" if pod.status.phase == "Pending" else "running"


class PodIndex:
    def __init__(self, pods: Iterable[Pod]) -> None:
        self.rows = sorted(map(_row, pods), key=attrgetter("key"))
        self.statuses = Counter(row.status for row in self.rows)
        self.namespaces = Counter(row.namespace for row in self.rows)

    def set(self, key: str, pod: Pod | None) -> None:
        at = bisect_left(self.rows, key, key=attrgetter("key"))
        if at < len(self.rows) and self.rows[at].key == key:
            self._count(self.rows.pop(at), -1)
        if pod:
            self.rows.insert(at, _row(pod))
            self._count(self.rows[at], +1)

    def _count(self, row: PodRow, step: int) -> None:
        self.statuses[row.status] += step
        self.namespaces[row.namespace] += step
        if not self.namespaces[row.namespace]:
            del self.namespaces[row.namespace]


def _row(pod: Pod) -> PodRow:
    workload = "/".join(workload_of(pod))
    return PodRow(pod.key, pod.namespace, status_of(pod), pod.spec.node_name, workload, pod)
