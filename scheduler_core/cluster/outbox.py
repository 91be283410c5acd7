"""Writes that nobody waits for."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable

from scheduler_core.cluster.client import Client, NotAllowedError
from scheduler_core.cluster.connection import ClusterError

logger = logging.getLogger(__name__)

Write = Callable[[], None]


class Outbox:
    """Sends in order, on a thread of its own. A write replaces a waiting one with the same key."""

    def __init__(self, name: str, client: Client, capacity: int) -> None:
        self._name = name
        self._client = client
        self._capacity = capacity
        self._waiting: OrderedDict[Hashable, Write] = OrderedDict()
        self._changed = threading.Condition()
        self._closed = False
        self._overflowing = False
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def put(self, key: Hashable, write: Write) -> None:
        with self._changed:
            self._waiting[key] = write
            if len(self._waiting) > self._capacity:
                self._waiting.popitem(last=False)
                if not self._overflowing:
                    logger.warning("Too many %s are waiting: dropping the oldest", self._name)
                self._overflowing = True
            self._changed.notify()

    def withdraw(self, key: Hashable) -> None:
        with self._changed:
            self._waiting.pop(key, None)

    def close(self, patience_seconds: float) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join(patience_seconds)

    def _run(self) -> None:
        while write := self._next():
            try:
                self._client.persist(write)
            except NotAllowedError:
                pass
            except ClusterError as error:
                logger.warning("One of the %s was not written: %s", self._name, error)
            except Exception:
                logger.exception("One of the %s was not written", self._name)

    def _next(self) -> Write | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed)
            self._overflowing &= len(self._waiting) > 1
            return self._waiting.popitem(last=False)[1] if self._waiting else None
