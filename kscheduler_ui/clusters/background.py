"""Work that is too slow for a request. It is done once, on a thread, while pages say so."""

import gc
import logging
import math
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from django.db import connection

logger = logging.getLogger(__name__)

V = TypeVar("V")

_PATIENCE_SECONDS = 0.15
_MAX_JOBS = 8
_MAX_RESULTS = 8
_KEPT_SECONDS = 600
_REDO_SECONDS = 10
# A pass stalls every page for as long as it takes to walk the forks made since the last one.
_COLLECTOR_THRESHOLDS = 10_000, 2, 50


class LoadingError(Exception):
    """The answer is being prepared: ask again shortly. Its text is for the reader."""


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


_jobs: dict[Hashable, _Job[Any]] = {}
"""Those under way, and those whose failure no page has shown yet."""
_results: dict[Hashable, _Result] = {}
_guard = threading.Lock()
_one_load = threading.Lock()


def begin(key: Hashable, work: Callable[[], V]) -> _Job[V]:
    """Joins the job under that key, if there is one. With too many under way, none is begun."""
    with _guard:
        if key in _jobs:
            return _jobs[key]
        job: _Job[V] = _Job()
        if sum(not other.done() for other in _jobs.values()) < _MAX_JOBS:
            _jobs[key] = job
            threading.Thread(target=_perform, args=(key, job, work), daemon=True).start()
        return job


def soon(key: Hashable, work: Callable[[], V], doing: str, since: float = math.inf) -> V:
    """The result, if it comes at once. Raises LoadingError, or whatever `work` raised.

    Patience runs from the job's start, or from `since` if the caller has been busy that long.
    """
    job = begin(key, work)
    left = min(job.begun, since) + _PATIENCE_SECONDS - time.monotonic()
    if not wait([job], max(left, 0)).done:
        raise LoadingError(doing)
    if job.exception():
        with _guard:
            _jobs.pop(key, None)
    return job.result()


def lately(
    key: Hashable,
    version: Hashable,
    work: Callable[[], V],
    doing: str,
    lasts: int,
    since: float = math.inf,
) -> V:
    """Like `soon`, but a result is kept, and for `lasts` seconds it stands in for a newer one.

    So it has to say itself what moment it is of.
    """

    def keep() -> V:
        result = _Result(version, value := work(), time.monotonic())
        with _guard:
            _results.pop(key, None)
            _results[key] = result
            while len(_results) > _MAX_RESULTS:
                del _results[next(iter(_results))]
        return value

    known = _results.get(key)
    if known is None or (known.version != version and known.age > lasts):
        return soon(key, keep, doing, since)
    if known.version != version and known.age > _REDO_SECONDS:
        begin(key, keep)
    return known.value  # type: ignore[no-any-return]


def forget_old() -> None:
    """A result, or a failure's traceback, can keep a whole cluster in memory."""
    with _guard:
        for key in [key for key, result in _results.items() if result.age > _KEPT_SECONDS]:
            del _results[key]
        for key in [key for key, job in _jobs.items() if job.done()][:-_MAX_JOBS]:
            del _jobs[key]


@contextmanager
def loading_for_long() -> Iterator[None]:
    """One at a time. The collector skips what was loaded, or each full pass would stall pages."""
    with _one_load:
        gc.disable()
        try:
            yield
            gc.freeze()
            gc.set_threshold(*_COLLECTOR_THRESHOLDS)
        finally:
            gc.enable()


def collect_unloaded() -> None:
    """A cycle among what the collector skips would else hold on to a cluster for good."""
    if gc.get_freeze_count():
        gc.unfreeze()
        gc.collect()
        gc.freeze()


def _perform(key: Hashable, job: Future[V], work: Callable[[], V]) -> None:
    try:
        result = work()
    except Exception as error:
        logger.info("background work failed", exc_info=True)
        job.set_exception(error)
    else:
        with _guard:
            del _jobs[key]
        job.set_result(result)
    finally:
        connection.close()
