"""The pace and the progress of a plan that is being applied, and the store for that progress."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Literal, Protocol

from scheduler_core.model.errors import InputError
from scheduler_core.model.text import counted, listed
from scheduler_core.rebalance.plan import PlanEntry
from scheduler_core.simulate.measures import ResultStruct

MoveState = Literal[
    "waiting", "evicting", "replacing", "done", "skipped", "refused", "stranded", "stopped"
]

_MAX_SECONDS = 86_400


class Pace(ResultStruct, frozen=True):
    """The pause and the timeouts of a run. Raises InputError if one is out of range."""

    pause_seconds: float = 10
    """The pause between the end of one move and the start of the next."""
    pending_seconds: float = 60
    """How long a replacement may take to be created and bound, once the old pod is gone."""
    ready_seconds: float = 300
    """How long it may take to become Ready, once it is bound."""

    def __post_init__(self) -> None:
        for name, seconds, least in (
            ("The pause between moves", self.pause_seconds, 0),
            ("The time that a replacement may stay Pending", self.pending_seconds, 1),
            ("The time that a replacement may take to be Ready", self.ready_seconds, 1),
        ):
            if not least <= seconds <= _MAX_SECONDS:
                limits = f"from {least} to {_MAX_SECONDS:,} seconds"
                raise InputError(f"{name} must be {limits}, not {seconds:g}.")


class Progress(ResultStruct, frozen=True):
    """The progress of one entry of a plan."""

    pod: str
    uid: str
    state: MoveState = "waiting"
    text: str = ""
    planned: str | None = None
    predicted: str | None = None
    """The node that the check just before the eviction predicted."""
    tied: list[str] = []
    """Nodes that tie with `predicted`, truncated as in a plan. `as_predicted` uses them all."""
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
    def of(cls, entry: PlanEntry) -> "Progress":
        return cls(entry.pod, entry.uid, planned=entry.to)

    @property
    def over(self) -> bool:
        return self.state not in ("waiting", "evicting", "replacing")


class Summary(ResultStruct, frozen=True):
    verdict: str
    finished: bool
    """Whether the run reached the end of the plan, even if some moves were skipped or refused."""
    progress: list[Progress]


def summary_of(progress: Sequence[Progress], why_stopped: str = "") -> Summary:
    evicted = sum(each.evicted_at is not None for each in progress)
    if not progress:
        return Summary("There was nothing to apply.", True, [])
    share = f"{evicted:,} of {counted(len(progress), 'pod')}"
    sentences = [f"Stopped after evicting {share}.", why_stopped] if why_stopped else []
    sentences = sentences or [f"Evicted {share}."]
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


class ProgressStore(Protocol):
    """Records a run's progress. Once a method raises, nothing more is evicted.

    Only the thread that calls `apply_plan` uses it.
    """

    def claim(self, entry: PlanEntry) -> bool:
        """Called just before the eviction. Returns True at most once per entry, across all runs."""

    def save(self, progress: Progress) -> None:
        """Called only while the run holds the lock, and never with `waiting`.

        A run that is repeated finds its pods gone, so keep a Progress that is `over` as it is.
        """

    def stop_reason(self) -> str:
        """Why the run should stop, as a sentence, or empty if it should go on.

        It is called about ten times a second, and just before each eviction.
        """


class MemoryProgressStore:
    def __init__(self) -> None:
        self.progress: dict[str, Progress] = {}
        """By UID."""
        self._claims: dict[str, object] = {}
        self._why_stopped = ""

    def claim(self, entry: PlanEntry) -> bool:
        ours = object()
        return self._claims.setdefault(entry.uid, ours) is ours

    def save(self, progress: Progress) -> None:
        known = self.progress.get(progress.uid)
        if not (known and known.over):
            self.progress[progress.uid] = progress

    def stop_reason(self) -> str:
        return self._why_stopped

    def stop(self, why: str) -> None:
        """Any thread or a signal handler may call it."""
        self._why_stopped = why
