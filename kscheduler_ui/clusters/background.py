"""Background threads for work that is too slow for a request, which shows a loading page."""

import logging
import math
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any, TypeVar

from django.db import connection

from kscheduler_ui.common.http import LoadingError

logger = logging.getLogger(__name__)
V = TypeVar("V")

_MAX_JOBS = 8
_MAX_RESULTS = 16
_EXPIRY_SECONDS = 600
_REFRESH_SECONDS = 10


class _Job(Future[V]):
    def __init__(self) -> None:
        super().__init__()
        self.begun = time.monotonic()


@dataclass(frozen=True)
class _Result:
    version: Hashable
    value: Any
    made: float

    @property
    def age(self) -> float:
        return time.monotonic() - self.made


def _on_a_thread(work: Callable[[], None]) -> None:
    threading.Thread(target=work, daemon=True).start()


class BackgroundJobs:
    """Jobs by key. A request waits for one for `wait_seconds`, and then shows a loading page."""

    def __init__(
        self, spawn: Callable[[Callable[[], None]], None] = _on_a_thread, wait_seconds: float = 0.1
    ) -> None:
        self._spawn, self._wait_seconds = spawn, wait_seconds
        self._jobs: dict[Hashable, _Job[Any]] = {}
        """Those under way, and those whose failure no page has shown yet."""
        self._results: dict[Hashable, _Result] = {}
        self._lock = threading.Lock()

    def start(self, key: Hashable, work: Callable[[], V]) -> _Job[V]:
        """Joins the job with that key, if there is one. With too many under way, none starts."""
        with self._lock:
            if key in self._jobs:
                return self._jobs[key]
            job: _Job[V] = _Job()
            if sum(not other.done() for other in self._jobs.values()) < _MAX_JOBS:
                self._jobs[key] = job
                self._spawn(lambda: self._run(key, job, work))
            return job

    def result(
        self, key: Hashable, work: Callable[[], V], doing: str, since: float = math.inf
    ) -> V:
        """The result, if it comes at once. Raises LoadingError, or whatever `work` raised.

        The wait counts from the job's start, or from `since` if the caller has been busy longer.
        """
        job = self.start(key, work)
        left = min(job.begun, since) + self._wait_seconds - time.monotonic()
        if not wait([job], max(left, 0)).done:
            raise LoadingError(doing)
        if job.exception():
            with self._lock:
                self._jobs.pop(key, None)
        return job.result()

    def recent_result(
        self,
        key: Hashable,
        version: Hashable,
        work: Callable[[], V],
        doing: str,
        ttl_seconds: int,
        since: float = math.inf,
    ) -> V:
        """Like `result`, but cached. For `ttl_seconds` an older version's result is returned,
        so the result must say which moment it is of.
        """

        def keep() -> V:
            result = _Result(version, value := work(), time.monotonic())
            with self._lock:
                self._results.pop(key, None)
                self._results[key] = result
                while len(self._results) > _MAX_RESULTS:
                    del self._results[next(iter(self._results))]
            return value

        known = self._results.get(key)
        if known is None or (known.version != version and known.age > ttl_seconds):
            return self.result(key, keep, doing, since)
        if known.version != version and known.age > _REFRESH_SECONDS:
            self.start(key, keep)
        return known.value  # type: ignore[no-any-return]

    def forget_old(self) -> None:
        """A result, or a failure's traceback, can keep a whole cluster in memory."""
        with self._lock:
            for key in [key for key, kept in self._results.items() if kept.age > _EXPIRY_SECONDS]:
                del self._results[key]
            for key in [key for key, job in self._jobs.items() if job.done()][:-_MAX_JOBS]:
                del self._jobs[key]

    def _run(self, key: Hashable, job: Future[V], work: Callable[[], V]) -> None:
        try:
            result = work()
        except Exception as error:
            logger.info("background work failed", exc_info=True)
            job.set_exception(error)
        else:
            with self._lock:
                del self._jobs[key]
            job.set_result(result)
        finally:
            connection.close()
