"""Answers that take too long for a request: pages show a recent one, made in the background.

A page takes three times as long while another thread competes for the GIL. So these jobs take
turns, and pause while a page of their cluster is drawn.
"""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from kscheduler_ui.clusters.cache import cluster_cache
from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.scope import Scope
from scheduler_core.model.instance_types import InstanceTypes

V = TypeVar("V")
Pause = Callable[[], None]
"""Returns once no page is being drawn. A long job calls it often."""

_TTL_SECONDS = 60
_MAX_WAIT_SECONDS = 5
"""For a job's turn, and again for all its pauses, so that a busy dashboard still gets answers."""
_working = threading.Lock()


def recent_answer(
    scope: Scope,
    at: ClusterAt,
    question: Hashable,
    answer: Callable[[ClusterAt, Pause], V],
    doing: str,
    ttl_seconds: int = _TTL_SECONDS,
) -> tuple[V, bool]:
    """The answer, and whether it is of an earlier revision. Raises LoadingError at once."""

    def work() -> tuple[V, int]:
        with _turn():
            own = at.fork_for_thread()
            return answer(own, _pause_for(at)), own.revision

    settings = at.checkpoint.configuration_id, at.checkpoint.own_configuration_id
    key = question, str(scope), id(at.lock), *settings, at.state.objects.version(InstanceTypes)
    # The request holds the lock that the job needs first, so waiting would be in vain.
    found, revision = cluster_cache().jobs.recent_result(
        key, at.revision, work, doing, ttl_seconds, since=0
    )
    return found, revision != at.revision


@contextmanager
def _turn() -> Iterator[None]:
    alone = _working.acquire(timeout=_MAX_WAIT_SECONDS)
    try:
        yield
    finally:
        if alone:
            _working.release()


def _pause_for(at: ClusterAt) -> Pause:
    left: float = _MAX_WAIT_SECONDS

    def pause() -> None:
        nonlocal left
        began = time.monotonic()
        # A page holds this lock until it is drawn.
        if left > 0 and at.lock.acquire(timeout=left):
            at.lock.release()
        left -= time.monotonic() - began

    return pause
