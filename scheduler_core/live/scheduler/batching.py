"""An executor that batches bindings, so that deciding and writing take turns under load.

NumPy releases the GIL at every step. With writes always in flight, their threads would take it each
time, and a decision would cost twice as much. The API server and etcd also spend less on writes
that arrive together.
"""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import suppress
from threading import Event, Lock
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

MAX_BATCH_SIZE = 16
MAX_DELAY_SECONDS = 0.05


class BatchingExecutor(Executor):
    """Holds work until `flush`, until the batch is full, or for `max_delay_seconds`."""

    def __init__(self, pool: Executor, max_delay_seconds: float = MAX_DELAY_SECONDS) -> None:
        self._pool = pool
        self._max_delay_seconds = max_delay_seconds
        self._lock = Lock()
        self._batch: list[Callable[[], None]] = []
        self._due = Event()

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()

        def run() -> None:
            try:
                future.set_result(fn(*args, **kwargs))
            except BaseException as error:
                future.set_exception(error)

        with self._lock:
            if not self._batch:
                self._due = Event()
                # The timer has its own thread, so that a slow decision cannot delay the batch.
                self._pool.submit(self._send, self._due)
            self._batch.append(run)
            if len(self._batch) >= MAX_BATCH_SIZE:
                self._due.set()
        return future

    def flush(self) -> None:
        if self._batch:
            self._due.set()

    def _send(self, due: Event) -> None:
        due.wait(self._max_delay_seconds)
        with self._lock:
            (*others, last), self._batch = self._batch, []
        for run in others:
            # If the pool is out of threads, it has still queued the work. If it has shut down,
            # nobody is waiting for the work.
            with suppress(RuntimeError):
                self._pool.submit(run)
        last()
