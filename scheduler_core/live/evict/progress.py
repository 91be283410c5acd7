"""How fast a plan is applied and how far it has got, as plain data."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Literal, Protocol

from scheduler_core.model.errors import InputError
from scheduler_core.model.text import counted, listed
from scheduler_core.rebalance.plan import Entry
from scheduler_core.simulate.measures import Data

State = Literal[
    "waiting", "evicting", "replacing", "done", "skipped", "refused", "stranded", "stopped"
]

_MAX_SECONDS = 86_400


class Pace(Data, frozen=True):
    """Raises InputError."""

    pause_seconds: float = 10
    """Between the end of one move and the next."""
    pending_seconds: float = 60
    """For a replacement to be made and given a node, from when the old pod is gone."""
    ready_seconds: float = 300
    """For it to be Ready, from when it has a node."""

    def __post_init__(self) -> None:
        for name, seconds, least in (
            ("The pause between moves", self.pause_seconds, 0),
            ("The time that a replacement may stay Pending", self.pending_seconds, 1),
            ("The time that a replacement may take to be Ready", self.ready_seconds, 1),
        ):
            if not least <= seconds <= _MAX_SECONDS:
                limits = f"from {least} to {_MAX_SECONDS:,} seconds"
                raise InputError(f"{name} must be {limits}, not {seconds:g}.")


class Progress(Data, frozen=True):
    """Of one entry of a plan."""

    pod: str
    uid: str
    state: State = "waiting"
    text: str = ""
    planned: str | None = None
    predicted: str | None = None
    """By the check just before the eviction."""
    tied: list[str] = []
    """With `predicted`, and cut as in a plan. `as_predicted` goes by all of them."""
    tied_count: int = 0
    actual: str | None = None
    replacement: str | None = None
    """`namespace/name`."""
    as_predicted: bool | None = None
    """Whether `actual` is the predicted node or tied with it. None until there is one."""
    as_planned: bool | None = None
    """The same for the plan. Also None if the plan kept too few of its ties to say."""
    began_at: datetime | None = None
    evicted_at: datetime | None = None
    """Set only if this run evicted it."""
    ended_at: datetime | None = None

    @classmethod
    def of(cls, entry: Entry) -> "Progress":
        return cls(entry.pod, entry.uid, planned=entry.to)

    @property
    def over(self) -> bool:
        return self.state not in ("waiting", "evicting", "replacing")


class Summary(Data, frozen=True):
    verdict: str
    finished: bool
    """Whether it came to the plan's end, though some moves may have been skipped or refused."""
    progress: list[Progress]


def summary_of(progress: Sequence[Progress], why_stopped: str = "") -> Summary:
    evicted = sum(each.evicted_at is not None for each in progress)
    if not progress:
        return Summary("There was nothing to apply.", True, [])
    deed = f"{evicted:,} of {counted(len(progress), 'pod')}"
    sentences = [f"Stopped after evicting {deed}.", why_stopped] if why_stopped else []
    sentences = sentences or [f"Evicted {deed}."]
    if landed := [each.as_predicted for each in progress if each.as_predicted is not None]:
        of_all = counted(len(landed), "replacement")
        sentences.append(f"{sum(landed):,} of {of_all} landed as predicted.")
    states = Counter(each.state for each in progress)
    left = [
        f"{states[state]:,} {'was' if states[state] == 1 else 'were'} {state}"
        for state in ("skipped", "refused")
        if states[state]
    ]
    sentences += [f"{listed(left)}."] * bool(left)
    return Summary(" ".join(sentences), not why_stopped, list(progress))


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
