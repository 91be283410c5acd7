"""The cluster as a run sees it, and waiting for it to change."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import datetime
from queue import Queue

from scheduler_core.cluster.interfaces import Feed, Update
from scheduler_core.cluster.rate_limit import Guard
from scheduler_core.framework.clock import Clock
from scheduler_core.model.metrics import NodeMetrics, PodMetrics
from scheduler_core.model.pod import Pod
from scheduler_core.state import ClusterState, Delete, Put

BLIND_SECONDS = 60
_POLL_SECONDS = 0.1


class HaltError(Exception):
    """The run ends here. The message says why, in whole sentences."""


class View:
    """Its state changes only inside its methods. They call `guard` often."""

    def __init__(self, feed: Feed, guard: Guard, clock: Clock) -> None:
        self.state = ClusterState()
        self.clock = clock
        self._feed = feed
        self._guard = guard
        self._updates: Queue[Update] = Queue()
        self._failing_since: datetime | None = None

    def open(self) -> None:
        with ThreadPoolExecutor(1, "listing") as lister:
            listing = lister.submit(self._feed.start, self._updates.put)
            try:
                while not wait([listing], _POLL_SECONDS).done:
                    self._guard()
                    self._is_current()
            except BaseException:
                self._feed.stop()
                raise
        snapshot = listing.result()
        if snapshot is None:
            raise HaltError("The cluster is no longer followed.")
        self.state = ClusterState(snapshot.objects)

    def wait(self, until: Callable[[], object], seconds: float = float("inf")) -> bool:
        """False if the time ran out. Either answer is about a state that is current."""
        began = self.clock()
        while True:
            self._guard()
            # Asked first, since a feed is connected only once it has passed on what it missed.
            current = self._is_current()
            for _ in range(self._updates.qsize()):
                obj, deleted, _ = self._updates.get()
                self.state.apply(Delete(type(obj), obj.key) if deleted else Put(obj))
            if current and until():
                return True
            if current and self.seconds_since(began) >= seconds:
                return False
            time.sleep(_POLL_SECONDS)

    def await_samples(self, pods: list[str]) -> None:
        """A feed starts without measured use. If none comes, each move will say so."""

        def have_come() -> bool:
            objects = self.state.objects
            return len(objects.of(NodeMetrics)) > 0 and all(
                key in objects.of(PodMetrics) or key not in objects.of(Pod) for key in pods
            )

        if pods:
            self.wait(have_come, BLIND_SECONDS)

    def pause(self, seconds: float) -> None:
        self.wait(lambda: False, seconds)

    def seconds_since(self, moment: datetime) -> float:
        return (self.clock() - moment).total_seconds()

    def _is_current(self) -> bool:
        health = self._feed.health()
        self._failing_since = (self._failing_since or self.clock()) if health.failing else None
        if self._failing_since and self.seconds_since(self._failing_since) > BLIND_SECONDS:
            raise HaltError(f"The cluster has been out of sight for too long. {health.problem}")
        return health.connected
