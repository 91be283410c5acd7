"""Writes that nobody waits for."""

import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable

from scheduler_core.cluster.client import Client, NotAllowedError
from scheduler_core.cluster.connection import ClusterError

logger = logging.getLogger(__name__)

_BACKLOG_PER_SENDER = 100

Write = Callable[[], None]


class Outbox:
    """Sends in order, on a thread of its own. A write replaces a waiting one with the same key.

    If it may, it takes on more threads as it falls behind. Only writes of one key then keep order.
    """

    def __init__(self, name: str, client: Client, capacity: int, most_senders: int = 1) -> None:
        self._name = name
        self._client = client
        self._capacity = capacity
        self._most_senders = most_senders
        self._waiting: OrderedDict[Hashable, Write] = OrderedDict()
        self._under_way: set[Hashable] = set()
        self._changed = threading.Condition()
        self._closed = False
        self._overflowing = False
        self._senders: set[threading.Thread] = set()
        self._add_sender(lasting=True)

    def put(self, key: Hashable, write: Write) -> None:
        with self._changed:
            self._waiting[key] = write
            if len(self._waiting) > self._capacity:
                self._waiting.popitem(last=False)
                if not self._overflowing:
                    logger.warning("Too many %s are waiting: dropping the oldest", self._name)
                self._overflowing = True
            wanted = min(1 + len(self._waiting) // _BACKLOG_PER_SENDER, self._most_senders)
            if len(self._senders) < wanted:
                self._add_sender(lasting=False)
            self._changed.notify()

    def withdraw(self, key: Hashable) -> None:
        with self._changed:
            self._waiting.pop(key, None)

    def close(self, patience_seconds: float) -> None:
        deadline = time.monotonic() + patience_seconds
        with self._changed:
            self._closed = True
            self._changed.notify()
            senders = list(self._senders)
        for sender in senders:
            sender.join(max(0, deadline - time.monotonic()))

    def _add_sender(self, *, lasting: bool) -> None:
        sender = threading.Thread(target=self._run, args=(lasting,), name=self._name, daemon=True)
        self._senders.add(sender)
        sender.start()

    def _run(self, lasting: bool) -> None:
        while taken := self._next(lasting):
            key, write = taken
            try:
                self._client.persist(write)
            except NotAllowedError:
                pass
            except ClusterError as error:
                logger.warning("One of the %s was not written: %s", self._name, error)
            except Exception:
                logger.exception("One of the %s was not written", self._name)
            with self._changed:
                self._under_way.remove(key)

    def _next(self, lasting: bool) -> tuple[Hashable, Write] | None:
        """A write whose key is under way is left to the thread that has that key."""
        with self._changed:
            while True:
                self._overflowing &= len(self._waiting) > 1
                for key in self._waiting:
                    if key not in self._under_way:
                        self._under_way.add(key)
                        return key, self._waiting.pop(key)
                if self._closed or not lasting:
                    self._senders.remove(threading.current_thread())
                    return None
                self._changed.wait()
