"""Where a run keeps its record, and hears that it is to stop."""

from typing import Protocol

from scheduler_core.live.applying.progress import Progress
from scheduler_core.rebalance.plan import Entry


class Ledger(Protocol):
    """Only the thread that calls `apply_plan` uses it. Once it raises, nothing more is evicted."""

    def claim(self, entry: Entry) -> bool:
        """Asked just before the eviction. True only once for any entry, ever."""

    def note(self, progress: Progress) -> None:
        """Called only while the run holds the lock, and never with `waiting`.

        A run that is repeated finds its pods gone, so keep a Progress that is `over` as it is.
        """

    def stopped(self) -> str:
        """Why to stop, as a sentence, or empty.

        It is asked about ten times a second, and just before each eviction.
        """


class MemoryLedger:
    def __init__(self) -> None:
        self.progress: dict[str, Progress] = {}
        """By UID."""
        self._claims: dict[str, object] = {}
        self._why_stopped = ""

    def claim(self, entry: Entry) -> bool:
        ours = object()
        return self._claims.setdefault(entry.uid, ours) is ours

    def note(self, progress: Progress) -> None:
        known = self.progress.get(progress.uid)
        if not (known and known.over):
            self.progress[progress.uid] = progress

    def stopped(self) -> str:
        return self._why_stopped

    def stop(self, why: str) -> None:
        """From any thread, or a signal handler."""
        self._why_stopped = why
