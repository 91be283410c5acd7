"""Change tracking for caches that outlive changes to a state and are shared with its forks.

Such a cache is kept with `state.derive(key, (), ...)`, and catches up before each use.
"""

from collections.abc import Iterable
from typing import Generic, TypeVar

import numpy as np

from scheduler_core.model.meta import KubeObject
from scheduler_core.state.arrays import Mask
from scheduler_core.state.cluster import ClusterState

K = TypeVar("K", bound=KubeObject)
V = TypeVar("V")

_NO_STAMP = -1


class ChangeTracker(Generic[K]):
    """Reports the objects of one kind that changed since the last call, on any state or fork."""

    def __init__(self, kind: type[K], state: ClusterState) -> None:
        self._kind = kind
        self._seen = dict(state.objects.of(kind))
        self._version = state.objects.version(kind)
        state.objects.keep_log(kind)

    def changes(self, state: ClusterState) -> list[tuple[str, K | None, K | None]]:
        """The key, old object and new object of each change."""
        objects, seen = state.objects, self._seen
        since, self._version = self._version, objects.version(self._kind)
        if since is self._version:
            return []
        now = objects.of(self._kind)
        keys = objects.changed_since(self._kind, since)
        if keys is None:
            objects.keep_log(self._kind)
            keys = [key for key, obj in now.items() if seen.get(key) is not obj]
            keys += [key for key in seen if key not in now]
        found = []
        for key in keys:
            old, new = seen.pop(key, None), now.get(key)
            if new is not None:
                seen[key] = new
            if old is not new:
                found.append((key, old, new))
        return found


class PerNodeCache(Generic[V]):
    """A cache of one value per node. An entry expires when the node's pods change."""

    def __init__(self, default: V) -> None:
        self.values: list[V] = []
        self._default = default
        self._names: tuple[str, ...] = ()
        self._stamps = np.zeros(0, dtype=np.int64)

    def outdated(self, state: ClusterState) -> Mask:
        """The nodes with expired entries. Call it first: it also remaps rows after node changes."""
        names = state.nodes.names
        if names is not self._names:
            row_of = {name: row for row, name in enumerate(self._names)}
            source = [row_of.get(name, -1) for name in names]
            self.values = [self.values[row] if row >= 0 else self._default for row in source]
            self._names, self._stamps = names, np.append(self._stamps, _NO_STAMP)[source]
        stale: Mask = self._stamps != state.pods.stamps
        return stale

    def set(self, state: ClusterState, row: int, value: V) -> None:
        self.values[row], self._stamps[row] = value, state.pods.stamps[row]

    def expire(self, rows: Iterable[int]) -> None:
        self._stamps[list(rows)] = _NO_STAMP
