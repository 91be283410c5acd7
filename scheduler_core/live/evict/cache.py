"""The informer cache of a run, with ways to wait for a condition on it."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import datetime
from queue import Queue

from scheduler_core.cluster.interfaces import ClusterWatcher, Update
from scheduler_core.cluster.rate_limit import Guard
from scheduler_core.framework.clock import Clock
from scheduler_core.model.metrics import NodeMetrics, PodMetrics
from scheduler_core.model.pod import Pod
from scheduler_core.state import ClusterState, Delete, Put

SYNC_TIMEOUT_SECONDS = 60


class HaltError(Exception):
    """The run ends here. The message says why, in whole sentences."""


class InformerCache:
    """`state` changes only inside these methods, which call `guard` often."""

    def __init__(
        self, informers: ClusterWatcher, guard: Guard, clock: Clock, poll_seconds: float
    ) -> None:
        self.state = ClusterState()
        self.clock = clock
        self._informers = informers
        self._guard = guard
        self._poll_seconds = poll_seconds
        self._updates: Queue[Update] = Queue()
        self._failing_since: datetime | None = None

    def open(self) -> None:
        with ThreadPoolExecutor(1, "listing") as lister:
            listing = lister.submit(self._informers.start, self._updates.put)
            try:
                while not wait([listing], self._poll_seconds).done:
                    self._guard()
                    self._is_synced()
            except BaseException:
                self._informers.stop()
                raise
        snapshot = listing.result()
        if snapshot is None:
            raise HaltError("The cluster is no longer followed.")
        self.state = ClusterState(snapshot.objects)

    def wait(self, until: Callable[[], object], seconds: float = float("inf")) -> bool:
        """Returns False on timeout. Either result is based on a synced state."""
        began = self.clock()
        while True:
            self._guard()
            # Checked first: informers count as connected only after they send missed updates.
            current = self._is_synced()
            for _ in range(self._updates.qsize()):
                obj, deleted, _ = self._updates.get()
                self.state.apply(Delete(type(obj), obj.key) if deleted else Put(obj))
            if current and until():
                return True
            if current and self.seconds_since(began) >= seconds:
                return False
            time.sleep(self._poll_seconds)

    def await_metrics(self, pods: list[str]) -> None:
        """Informers start without metrics. If none arrive, each move will say so."""

        def have_arrived() -> bool:
            objects = self.state.objects
            return len(objects.of(NodeMetrics)) > 0 and all(
                key in objects.of(PodMetrics) or key not in objects.of(Pod) for key in pods
            )

        if pods:
            self.wait(have_arrived, SYNC_TIMEOUT_SECONDS)

    def pause(self, seconds: float) -> None:
        self.wait(lambda: False, seconds)

    def seconds_since(self, moment: datetime) -> float:
        return (self.clock() - moment).total_seconds()

    def _is_synced(self) -> bool:
        health = self._informers.health()
        self._failing_since = (self._failing_since or self.clock()) if health.failing else None
        if self._failing_since and self.seconds_since(self._failing_since) > SYNC_TIMEOUT_SECONDS:
            raise HaltError(f"The cluster has been out of sight for too long. {health.problem}")
        return health.connected
