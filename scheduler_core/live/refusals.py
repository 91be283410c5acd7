"""Noticing that the API server refuses our bindings, as it does when a right is missing."""

from time import monotonic

from scheduler_core.framework.scheduler import Result

# One pod may have a fault of its own.
_TELLING_PODS = 3
# Longer than the longest backoff, so that pods which keep failing keep it so.
_MEMORY_SECONDS = 60


class Refusals:
    def __init__(self) -> None:
        self._pods: set[str] = set()
        self._until = 0.0

    def hear(self, result: Result) -> None:
        failed = result.errored and result.decision.node is not None
        if result.bound or (failed and monotonic() > self._until):
            self._pods.clear()
        if failed:
            self._until = monotonic() + _MEMORY_SECONDS
            if len(self._pods) < _TELLING_PODS:
                self._pods.add(result.pod.key)

    @property
    def general(self) -> bool:
        return len(self._pods) >= _TELLING_PODS and monotonic() < self._until
