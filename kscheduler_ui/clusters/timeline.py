"""The time spans for which a cluster's history is stored, and the revision at a given time."""

from bisect import bisect_right
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

from django.db.models import OuterRef, Subquery
from django.utils import timezone
from django.utils.dateparse import parse_datetime

from kscheduler_ui.clusters.history import count_changes
from kscheduler_ui.clusters.models import Checkpoint, Cluster, JournalChunk, SpanEnd
from kscheduler_ui.clusters.scope import Scope
from kscheduler_ui.clusters.status import connection_status
from kscheduler_ui.common.formatting import utc
from scheduler_core.history.journal import times_and_kinds

SHORTCUTS = {
    "5m": ("5 minutes ago", timedelta(minutes=5)),
    "1h": ("An hour ago", timedelta(hours=1)),
    "6h": ("6 hours ago", timedelta(hours=6)),
    "1d": ("Yesterday", timedelta(days=1)),
    "7d": ("A week ago", timedelta(days=7)),
}

_SLOTS = 96
_MAX_BARS = 200
_THINNEST_PERCENT = 0.3
# Times are shown and typed in whole seconds, and each stands for all of its second.
_REST_OF_SECOND = timedelta(microseconds=999_999)


@dataclass
class Span:
    """Every revision from `first` to `last` can be opened."""

    cluster: Cluster
    first: int
    last: int
    start: datetime
    end: datetime

    @property
    def opening(self) -> Scope:
        return Scope(self.cluster, self.first)

    @property
    def closing(self) -> Scope:
        return Scope(self.cluster, self.last)

    @property
    def changes(self) -> int:
        return count_changes(self.cluster, self.first, self.last)

    def moment_at(self, time: datetime) -> Scope:
        """The last one that is not later than `time`."""
        chunks = JournalChunk.objects.filter(cluster=self.cluster, last_time__gt=time)
        chunk = chunks.order_by("last_time", "until").first()
        if chunk is None or time >= self.end:
            return self.closing
        happened = bisect_right(times_and_kinds(bytes(chunk.data)), time, key=itemgetter(0))
        return Scope(self.cluster, min(max(chunk.after + happened, self.first), self.last))

    def extend(self, revision: int, time: datetime) -> None:
        self.last, self.end = max(self.last, revision), max(self.end, time)


def spans_of(cluster: Cluster) -> list[Span]:
    """The oldest first. A snapshot that has outlived the journal around it is a span by itself.

    Retention cuts the journal only at checkpoints, so the chunks beside each one tell all.
    """
    chunks = JournalChunk.objects.filter(cluster=cluster)
    onward = chunks.filter(until__gt=OuterRef("revision")).order_by("until")
    behind = chunks.filter(until__lte=OuterRef("revision")).order_by("-until")
    checkpoints = Checkpoint.objects.filter(cluster=cluster).order_by("revision")
    rows = checkpoints.values_list(
        "revision",
        "epoch",
        "time",
        "created",
        Subquery(onward.values("after")[:1]),
        Subquery(behind.values("until")[:1]),
        Subquery(behind.values("last_time")[:1]),
    )
    spans: list[Span] = []
    open_epoch = None
    for revision, epoch, time, created, goes_on_from, until, last_time in rows:
        time = time or created
        if epoch == open_epoch:
            spans[-1].extend(revision, time)
        else:
            if open_epoch is not None and until is not None:
                spans[-1].extend(until, last_time)
            spans.append(Span(cluster, revision, revision, time, time))
        open_epoch = epoch if goes_on_from is not None and goes_on_from <= revision else None
    newest = chunks.order_by("-until").values_list("until", "last_time").first()
    if newest and open_epoch is not None:
        spans[-1].extend(*newest)
    ends = SpanEnd.objects.filter(cluster=cluster).order_by("time")
    watched = dict(ends.values_list("revision", "time"))
    for span in spans:
        span.extend(span.last, watched.get(span.last, span.end))
    return spans


class NotStoredError(Exception):
    """Its text is for the reader. `nearest` are the closest moments that can be opened."""

    def __init__(self, text: str, *nearest: tuple[Scope, datetime]) -> None:
        super().__init__(text)
        self.nearest = nearest


class Interval(NamedTuple):
    start: datetime
    end: datetime
    span: Span | None
    """None for a gap."""


@dataclass
class Timeline:
    cluster: Cluster

    @cached_property
    def spans(self) -> list[Span]:
        if self.cluster.source == Cluster.Source.DUMPS:
            return []
        spans, connection = spans_of(self.cluster), connection_status(self.cluster)
        if spans and connection and connection.as_of:
            # A quiet cluster is known for long after its last change.
            spans[-1].extend(spans[-1].last, connection.as_of)
        return spans

    @property
    def start(self) -> datetime:
        return self.spans[0].start

    @property
    def end(self) -> datetime:
        return self.spans[-1].end

    def intervals(self) -> list[Interval]:
        """The newest first."""
        found: list[Interval] = []
        for span in reversed(self.spans):
            found += [Interval(span.end, found[-1].start, None)] if found else []
            found.append(Interval(span.start, span.end, span))
        return found

    def bars(self) -> list[tuple[str, str]]:
        """Where each span begins and how wide it is, in percent. Any gap is wide enough to see."""
        bars = []
        for span in self.spans[-_MAX_BARS:]:
            left, right = self.percent(span.start), self.percent(span.end)
            right = 100 if span is self.spans[-1] else right - _THINNEST_PERCENT
            width = max(right - left, _THINNEST_PERCENT)
            bars.append((f"{min(left, 100 - width):.2f}", f"{width:.2f}"))
        return bars

    def slots(self) -> list[tuple[str, str, datetime]]:
        """The parts of the bar that can be clicked: left edge, width, and the time they open."""
        step, width = (self.end - self.start) / _SLOTS, 100 / _SLOTS
        times = ((slot, self.start + step * (slot + 0.5)) for slot in range(_SLOTS))
        return [(f"{n * width:.2f}", f"{width:.2f}", t) for n, t in times if self._span_at(t)]

    def percent(self, time: datetime) -> float:
        whole = self.end - self.start
        return min(max(100 * ((time - self.start) / whole), 0), 100) if whole else 0

    def quick_choices(self) -> list[tuple[str, str]]:
        now = timezone.now()
        return [(key, title) for key, (title, ago) in SHORTCUTS.items() if self._span_at(now - ago)]

    def find(self, text: str) -> Scope:
        """The moment at a time, or at a key of SHORTCUTS. Raises NotStoredError."""
        time = _parse(text)
        if span := self._span_at(time):
            return span.moment_at(time)
        before = [(s.closing, s.end) for s in self.spans if s.end < time][-1:]
        after = [(s.opening, s.start) for s in self.spans if s.start > time][:1]
        if before and after:
            why = "it falls in a gap"
        elif before or after:
            why = "the history ends earlier" if before else "the history begins later"
        else:
            why = "this cluster has only its snapshots"
        raise NotStoredError(f"Nothing is stored for {utc(time)}: {why}.", *before, *after)

    def _span_at(self, time: datetime) -> Span | None:
        second = time.replace(microsecond=0)
        return next((s for s in reversed(self.spans) if s.start <= time and second <= s.end), None)


def _parse(text: str) -> datetime:
    if text in SHORTCUTS:
        return timezone.now() - SHORTCUTS[text][1]
    try:
        if time := parse_datetime(text.strip().removesuffix(" UTC")):
            time = time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
            return time if time.microsecond else time + _REST_OF_SECOND
    except (ValueError, OverflowError):
        pass
    raise NotStoredError(f"“{text[:40]}” is not a time. Write it as 2026-03-05 14:30, in UTC.")
