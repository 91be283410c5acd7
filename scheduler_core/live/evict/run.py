"""Applies a whole plan: check RBAC, acquire the lock, and make the moves in order."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from msgspec.structs import replace

from scheduler_core.cluster.interfaces import EvictionLink
from scheduler_core.framework.clock import Clock, wall_clock
from scheduler_core.framework.engine import Engine
from scheduler_core.live.evict.cache import HaltError, InformerCache
from scheduler_core.live.evict.move import MoveContext, PodMove
from scheduler_core.live.evict.progress import Pace, Progress, ProgressStore, Summary, summary_of
from scheduler_core.model.errors import InputError
from scheduler_core.rebalance.plan import PlanEntry
from scheduler_core.rebalance.policy import Policy

logger = logging.getLogger(__name__)


def apply_plan(
    entries: Iterable[PlanEntry],
    policy: Policy,
    engine: Engine,
    link: EvictionLink,
    store: ProgressStore,
    pace: Pace,
    *,
    clock: Clock = wall_clock,
    poll_seconds: float = 0.1,
) -> Summary:
    """Blocks until the run ends, and closes `link`. Entries to `skip` are left out.

    The Summary says what stopped the run, even if that was an error from `store`. A run that never
    acquired the lock saves nothing to the store.
    """
    entries = [entry for entry in entries if entry.verdict != "skip"]
    store = _FailFastStore(store)

    def check_stop() -> None:
        _halt_for(store.stop_reason())

    def guard() -> None:
        _halt_for(store.stop_reason() or link.lock.why_not_held())

    cache = InformerCache(link.informers, guard, clock, poll_seconds)
    context = MoveContext(policy, engine, pace, cache, link.evictor, store, guard, link.running)
    with ExitStack() as cleanup:
        for close in (link.lock.release, link.informers.stop, link.evictor.close):
            cleanup.callback(close)
        if not entries:
            return summary_of([])
        try:
            check_stop()
            _halt_for(link.evictor.check_rbac({entry.pod.partition("/")[0] for entry in entries}))
            _halt_for(link.lock.acquire(check_stop))
        except HaltError as halt:
            return _not_started(entries, str(halt))
        sampled = [e.pod for e in entries if (e.profile, e.strategy) in policy.metrics_strategies]
        if sampled:
            link.poll_pod_metrics()
        return _run_moves([PodMove(entry, context) for entry in entries], context, sampled)


def _run_moves(moves: list[PodMove], context: MoveContext, sampled: list[str]) -> Summary:
    why_stopped = ""
    try:
        context.cache.open()
        context.cache.await_metrics(sampled)
        for move in moves:
            move.run()
            if move.disturbed and move is not moves[-1]:
                context.cache.pause(context.pace.pause_seconds)
    except HaltError as halt:
        why_stopped = str(halt)
    except InputError as error:
        why_stopped = f"The next move cannot be checked: {error}"
    finally:
        for move in moves:
            with suppress(HaltError):
                move.abandon()
    return summary_of([move.progress for move in moves], why_stopped)


def _not_started(entries: list[PlanEntry], why: str) -> Summary:
    text = "It was not evicted, as the run never began."
    progress = [replace(Progress.of(entry), state="stopped", text=text) for entry in entries]
    return Summary(f"Nothing was evicted. {why}", False, progress)


def _halt_for(why: str) -> None:
    if why:
        raise HaltError(why)


class _FailFastStore:
    """A ProgressStore whose first error ends the run, even if later calls would succeed."""

    def __init__(self, store: ProgressStore) -> None:
        self._store = store
        self._failure = ""

    def claim(self, entry: PlanEntry) -> bool:
        with self._halting():
            return self._store.claim(entry)

    def save(self, progress: Progress) -> None:
        with self._halting():
            self._store.save(progress)

    def stop_reason(self) -> str:
        with self._halting():
            return self._failure or self._store.stop_reason()

    @contextmanager
    def _halting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._failure:
                logger.exception("The record of a plan's moves cannot be kept")
                self._failure = f"The record of the moves cannot be kept: {error}."
            raise HaltError(self._failure) from error
