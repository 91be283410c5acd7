"""In a rush, decide for a while and then send the writes together.

NumPy lets go of the interpreter at every step. With writes under way all the time, their threads
would take it at each of these, and a decision would cost twice as much. The API server and etcd,
too, spend less on writes that arrive together.
"""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import suppress
from threading import Event, Lock
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

MAX_WRITES = 16
MAX_SECONDS = 0.05


class Bursts(Executor):
    """Work begins at `release`, or by itself once there is enough of it or it has waited enough."""

    def __init__(self, pool: Executor, longest_seconds: float = MAX_SECONDS) -> None:
        self._pool = pool
        self._longest_seconds = longest_seconds
        self._lock = Lock()
        self._held: list[Callable[[], None]] = []
        self._due = Event()

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()

        def run() -> None:
            try:
                future.set_result(fn(*args, **kwargs))
            except BaseException as error:
                future.set_exception(error)

        with self._lock:
            if not self._held:
                self._due = Event()
                # On a thread, so that a slow decision does not keep earlier pods from their nodes.
                self._pool.submit(self._send, self._due)
            self._held.append(run)
            if len(self._held) >= MAX_WRITES:
                self._due.set()
        return future

    def release(self) -> None:
        if self._held:
            self._due.set()

    def _send(self, due: Event) -> None:
        due.wait(self._longest_seconds)
        with self._lock:
            (*others, last), self._held = self._held, []
        for run in others:
            # Out of threads, the pool has queued it all the same. Shut down, nobody waits for it.
            with suppress(RuntimeError):
                self._pool.submit(run)
        last()
