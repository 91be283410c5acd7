"""A whole plan: the rights, the lock, and its moves in order."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from msgspec.structs import replace

from scheduler_core.cluster.interfaces import EvictionLink
from scheduler_core.framework.clock import Clock, wall_clock
from scheduler_core.framework.engine import Engine
from scheduler_core.live.evict.move import Means, Move
from scheduler_core.live.evict.progress import Ledger, Pace, Progress, Summary, summary_of
from scheduler_core.live.evict.view import HaltError, View
from scheduler_core.model.errors import InputError
from scheduler_core.rebalance.plan import Entry
from scheduler_core.rebalance.policy import Policy

logger = logging.getLogger(__name__)


def apply_plan(
    entries: Iterable[Entry],
    policy: Policy,
    engine: Engine,
    link: EvictionLink,
    ledger: Ledger,
    pace: Pace,
    *,
    clock: Clock = wall_clock,
) -> Summary:
    """Returns once it is over, having closed `link`. Entries to `skip` are left out.

    Whatever stops it, a ledger that raises included, is told in the Summary. If it never had the
    lock, it has noted nothing in the ledger.
    """
    entries = [entry for entry in entries if entry.verdict != "skip"]
    ledger = _Halting(ledger)

    def heed_ledger() -> None:
        _halt_for(ledger.stopped())

    def guard() -> None:
        _halt_for(ledger.stopped() or link.lock.lost())

    view = View(link.feed, guard, clock)
    means = Means(policy, engine, pace, view, link.evictor, ledger, guard, link.running)
    with ExitStack() as cleanup:
        for close in (link.lock.release, link.feed.stop, link.evictor.close):
            cleanup.callback(close)
        if not entries:
            return summary_of([])
        try:
            heed_ledger()
            _halt_for(link.evictor.obstacle({entry.pod.partition("/")[0] for entry in entries}))
            _halt_for(link.lock.take(heed_ledger))
        except HaltError as halt:
            return _never_begun(entries, str(halt))
        sampled = [e.pod for e in entries if (e.profile, e.strategy) in policy.metrics_strategies]
        if sampled:
            link.sample_pods()
        return _make_all([Move(entry, means) for entry in entries], means, sampled)


def _make_all(moves: list[Move], means: Means, sampled: list[str]) -> Summary:
    why_stopped = ""
    try:
        means.view.open()
        means.view.await_samples(sampled)
        for move in moves:
            move.make()
            if move.disturbed and move is not moves[-1]:
                means.view.pause(means.pace.pause_seconds)
    except HaltError as halt:
        why_stopped = str(halt)
    except InputError as error:
        why_stopped = f"The next move cannot be checked: {error}"
    finally:
        for move in moves:
            with suppress(HaltError):
                move.abandon()
    return summary_of([move.progress for move in moves], why_stopped)


def _never_begun(entries: list[Entry], why: str) -> Summary:
    text = "It was not evicted, as the run never began."
    progress = [replace(Progress.of(entry), state="stopped", text=text) for entry in entries]
    return Summary(f"Nothing was evicted. {why}", False, progress)


def _halt_for(why: str) -> None:
    if why:
        raise HaltError(why)


class _Halting:
    """A ledger whose first failure ends the run, even if it would work again."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._failure = ""

    def claim(self, entry: Entry) -> bool:
        with self._halting():
            return self._ledger.claim(entry)

    def note(self, progress: Progress) -> None:
        with self._halting():
            self._ledger.note(progress)

    def stopped(self) -> str:
        with self._halting():
            return self._failure or self._ledger.stopped()

    @contextmanager
    def _halting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._failure:
                logger.exception("The record of a plan's moves cannot be kept")
                self._failure = f"The record of the moves cannot be kept: {error}."
            raise HaltError(self._failure) from error
