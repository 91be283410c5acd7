"""Tracks failed bindings, which can reveal a general problem such as missing RBAC."""

from datetime import datetime

import msgspec

from scheduler_core.framework.queue import SchedulingQueue
from scheduler_core.framework.scheduler import Result
from scheduler_core.live.status import BindingFailures


class _Failure(msgspec.Struct, frozen=True):
    uid: str
    since: datetime
    latest: datetime
    reason: str


class BindingFailureTracker:
    def __init__(self) -> None:
        self._failures: dict[str, _Failure] = {}
        self._bound_at: datetime | None = None

    def observe(self, result: Result, now: datetime) -> None:
        key, uid = result.pod.key, result.pod.metadata.uid
        earlier = self._failures.pop(key, None)
        if result.bound:
            self._bound_at = now
        elif result.errored and result.decision.node is not None:
            since = earlier.since if earlier and earlier.uid == uid else now
            self._failures[key] = _Failure(uid, since, now, result.message)

    def summary(self, queue: SchedulingQueue) -> BindingFailures | None:
        self._failures = {
            key: failure
            for key, failure in self._failures.items()
            if (queued := queue.get(key)) and queued.pod.metadata.uid == failure.uid
        }
        failures, bound_at = list(self._failures.values()), self._bound_at
        if not failures:
            return None
        since, reason = min(each.since for each in failures), failures[-1].reason
        in_a_row = sum(not bound_at or bound_at < each.latest for each in failures)
        return BindingFailures(len(failures), since, reason, in_a_row, bound_at)

    def clear(self) -> None:
        self._failures.clear()
