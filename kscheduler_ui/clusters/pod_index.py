"""An index of the pods that pages list and count, which follows a cluster's changes."""

import copy
from bisect import bisect_left
from collections import Counter
from operator import attrgetter
from sys import intern
from typing import Any

import numpy as np

from kscheduler_ui.clusters.pod_rows import PodColumns, PodRow, PodRows, Selection
from scheduler_core.model.pod import Pod
from scheduler_core.model.quantity import CPU, MEMORY, is_gpu
from scheduler_core.model.requests import pod_requests
from scheduler_core.model.workloads import workload_of
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.versions.kubernetes import KubernetesVersion

STATUSES = {
    "pending": "Pending",
    "starting": "Not started",
    "running": "Running",
    "terminating": "Terminating",
    "finished": "Finished",
}

_URGENCY = {status: position for position, status in enumerate(STATUSES)}


def status_of(pod: Pod) -> str:
    if pod.finished:
        return "finished"
    if pod.terminating:
        return "terminating"
    if not pod.spec.node_name:
        return "pending"
    return "starting" if pod.status.phase == "Pending" else "running"


class PodIndex:
    """Updated change by change. Forks share the columns, and each keeps its edits beside them."""

    def __init__(self, state: ClusterState, max_edits: int = 1_000) -> None:
        self._max_edits = max_edits
        self.version = state.version
        """What a pod requests depends on it."""
        pods, placed = state.objects.of(Pod), state.pods
        rows = [_row(key, pods[key], self.version, placed.get(key)) for key in sorted(pods)]
        self._columns = PodColumns.of(rows)
        self._edits: dict[str, PodRow | None] = {}
        self._replaced: dict[str, int] = {}
        """Where the columns have an outdated row of an edited pod."""
        self.statuses = Counter[str]()
        self.namespaces = Counter[str]()
        self.schedulers = Counter[str]()
        self.workloads = Counter[tuple[str, str]]()
        """By namespace and `Kind/name`."""
        self.unfinished = Counter[tuple[str, str]]()
        for row in rows:
            self._count(row, +1)

    @property
    def rows(self) -> PodRows:
        """In the order of their keys."""
        edited = self._edited()
        everything = np.ones(len(edited.rows), bool)
        return PodRows(Selection(self._columns, self._unchanged()), Selection(edited, everything))

    def fork(self) -> "PodIndex":
        twin = copy.copy(self)
        parts = vars(self).items()
        vars(twin).update({name: part.copy() for name, part in parts if isinstance(part, dict)})
        return twin

    def set(self, key: str, pod: Pod | None) -> None:
        old, rows = self._edits.get(key), self._columns.rows
        if (
            key not in self._edits
            and (at := self._position(key)) < len(rows)
            and rows[at].key == key
        ):
            old, self._replaced[key] = rows[at], at
        if old:
            self._count(old, -1)
        self._edits[key] = row = _row(key, pod, self.version) if pod else None
        if row:
            self._count(row, +1)
        if len(self._edits) > self._max_edits:
            self._merge()

    def _position(self, key: str) -> int:
        """Where it is or would be in the columns."""
        return bisect_left(self._columns.rows, key, key=attrgetter("key"))

    def _unchanged(self) -> Mask:
        mask = np.ones(len(self._columns.rows), bool)
        mask[list(self._replaced.values())] = False
        return mask

    def _edited(self) -> PodColumns:
        return PodColumns.of([row for key in sorted(self._edits) if (row := self._edits[key])])

    def _merge(self) -> None:
        edited, size = self._edited(), len(self._columns.rows)
        places = np.array([self._position(row.key) for row in edited.rows], np.intp)
        taken = np.insert(np.arange(size), places, size + np.arange(len(places)))
        taken = taken[np.insert(self._unchanged(), places, True)]
        self._columns, self._edits, self._replaced = self._columns.merged(edited, taken), {}, {}

    def _count(self, row: PodRow, step: int) -> None:
        workload = row.namespace, row.workload
        _add(self.statuses, row.status, step)
        _add(self.namespaces, row.namespace, step)
        _add(self.schedulers, row.pod.scheduler_name, step)
        _add(self.workloads, workload, step)
        if row.status != "finished":
            _add(self.unfinished, workload, step)


def _add(counts: Counter[Any], key: object, step: int) -> None:
    counts[key] += step
    if not counts[key]:
        del counts[key]


def _row(key: str, pod: Pod, version: KubernetesVersion, info: PodInfo | None = None) -> PodRow:
    requests = info.requests if info else pod_requests(pod, version)[0]
    status, node, created = status_of(pod), pod.spec.node_name, pod.metadata.creation_timestamp
    return PodRow(
        key,
        intern(pod.namespace),
        status,
        intern(node),
        intern("/".join(workload_of(pod))),
        pod,
        _URGENCY[status],
        created.timestamp() if created else float("inf"),
        requests.get(CPU, 0),
        requests.get(MEMORY, 0),
        sum(amount for name, amount in requests.items() if is_gpu(name)),
    )
