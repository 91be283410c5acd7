"""A bounded work queue for API writes that are sent in the background."""

import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable

from scheduler_core.cluster.client import Client, NotAllowedError
from scheduler_core.cluster.connection import ClusterError

logger = logging.getLogger(__name__)

_BACKLOG_PER_WORKER = 100

Write = Callable[[], None]


class WriteQueue:
    """Sends writes in order. A write replaces a queued one with the same key.

    With a backlog it uses up to `max_workers` threads. Then only writes with the same key keep
    their order.
    """

    def __init__(self, name: str, client: Client, capacity: int, max_workers: int = 1) -> None:
        self._name = name
        self._client = client
        self._capacity = capacity
        self._max_workers = max_workers
        self._waiting: OrderedDict[Hashable, Write] = OrderedDict()
        self._in_flight: set[Hashable] = set()
        self._changed = threading.Condition()
        self._closed = False
        self._overflowing = False
        self._workers: set[threading.Thread] = set()
        self._add_worker(permanent=True)

    def put(self, key: Hashable, write: Write) -> None:
        with self._changed:
            self._waiting[key] = write
            if len(self._waiting) > self._capacity:
                self._waiting.popitem(last=False)
                if not self._overflowing:
                    logger.warning("Too many %s are waiting: dropping the oldest", self._name)
                self._overflowing = True
            wanted = min(1 + len(self._waiting) // _BACKLOG_PER_WORKER, self._max_workers)
            if len(self._workers) < wanted:
                self._add_worker(permanent=False)
            self._changed.notify()

    def remove(self, key: Hashable) -> None:
        with self._changed:
            self._waiting.pop(key, None)

    def close(self, timeout_seconds: float) -> None:
        deadline = time.monotonic() + timeout_seconds
        with self._changed:
            self._closed = True
            self._changed.notify()
            workers = list(self._workers)
        for worker in workers:
            worker.join(max(0, deadline - time.monotonic()))

    def _add_worker(self, *, permanent: bool) -> None:
        worker = threading.Thread(target=self._run, args=(permanent,), name=self._name, daemon=True)
        self._workers.add(worker)
        worker.start()

    def _run(self, permanent: bool) -> None:
        while taken := self._next(permanent):
            key, write = taken
            try:
                self._client.retry(write)
            except NotAllowedError:
                pass
            except ClusterError as error:
                logger.warning("One of the %s was not written: %s", self._name, error)
            except Exception:
                logger.exception("One of the %s was not written", self._name)
            with self._changed:
                self._in_flight.remove(key)

    def _next(self, permanent: bool) -> tuple[Hashable, Write] | None:
        """A write whose key is in flight is left for the worker that has that key."""
        with self._changed:
            while True:
                self._overflowing &= len(self._waiting) > 1
                for key in self._waiting:
                    if key not in self._in_flight:
                        self._in_flight.add(key)
                        return key, self._waiting.pop(key)
                if self._closed or not permanent:
                    self._workers.remove(threading.current_thread())
                    return None
                self._changed.wait()
