"""The stretches of time for which a cluster's history is stored, and the revision at a time."""

from bisect import bisect_right
from dataclasses import dataclass
from datetime import datetime
from operator import itemgetter

from django.db.models import OuterRef, Subquery

from kscheduler_ui.clusters.history import count_changes
from kscheduler_ui.clusters.models import Checkpoint, Cluster, JournalChunk, SpanEnd
from kscheduler_ui.clusters.scope import Scope
from scheduler_core.history.journal import decode_journal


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
        happened = bisect_right(decode_journal(bytes(chunk.data)), time, key=itemgetter(0))
        return Scope(self.cluster, min(max(chunk.after + happened, self.first), self.last))

    def reach(self, revision: int, time: datetime) -> None:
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
            spans[-1].reach(revision, time)
        else:
            if open_epoch is not None and until is not None:
                spans[-1].reach(until, last_time)
            spans.append(Span(cluster, revision, revision, time, time))
        open_epoch = epoch if goes_on_from is not None and goes_on_from <= revision else None
    newest = chunks.order_by("-until").values_list("until", "last_time").first()
    if newest and open_epoch is not None:
        spans[-1].reach(*newest)
    ends = SpanEnd.objects.filter(cluster=cluster).order_by("time")
    watched = dict(ends.values_list("revision", "time"))
    for span in spans:
        span.reach(span.last, watched.get(span.last, span.end))
    return spans
