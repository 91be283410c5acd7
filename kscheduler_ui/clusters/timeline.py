"""A cluster's spans as a reader sees them: a bar, a list with its gaps, and times to choose."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from django.utils import timezone
from django.utils.dateparse import parse_datetime

from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.clusters.presence import presence_of
from kscheduler_ui.clusters.scope import Scope
from kscheduler_ui.clusters.spans import Span, spans_of
from kscheduler_ui.common.formatting import utc

QUICK = {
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


class NotStoredError(Exception):
    """Its text is for the reader. `nearest` are the closest moments that can be opened."""

    def __init__(self, text: str, *nearest: tuple[Scope, datetime]) -> None:
        super().__init__(text)
        self.nearest = nearest


class Stretch(NamedTuple):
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
        spans, presence = spans_of(self.cluster), presence_of(self.cluster)
        if spans and presence and presence.as_of:
            # A quiet cluster is known for long after its last change.
            spans[-1].reach(spans[-1].last, presence.as_of)
        return spans

    @property
    def start(self) -> datetime:
        return self.spans[0].start

    @property
    def end(self) -> datetime:
        return self.spans[-1].end

    def stretches(self) -> list[Stretch]:
        """The newest first."""
        found: list[Stretch] = []
        for span in reversed(self.spans):
            found += [Stretch(span.end, found[-1].start, None)] if found else []
            found.append(Stretch(span.start, span.end, span))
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
        return [(key, title) for key, (title, ago) in QUICK.items() if self._span_at(now - ago)]

    def find(self, text: str) -> Scope:
        """The moment at a time, or at a key of QUICK. Raises NotStoredError."""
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
    if text in QUICK:
        return timezone.now() - QUICK[text][1]
    try:
        if time := parse_datetime(text.strip().removesuffix(" UTC")):
            time = time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
            return time if time.microsecond else time + _REST_OF_SECOND
    except (ValueError, OverflowError):
        pass
    raise NotStoredError(f"“{text[:40]}” is not a time. Write it as 2026-03-05 14:30, in UTC.")
