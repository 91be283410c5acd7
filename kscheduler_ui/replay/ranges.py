"""A range of times, and the stored history that it stands for."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from urllib.parse import urlencode

from kscheduler_ui.clusters import history
from kscheduler_ui.clusters.cache import open_cluster
from kscheduler_ui.clusters.engines import simulation_config
from kscheduler_ui.clusters.models import Cluster, Configuration
from kscheduler_ui.clusters.timeline import Span, Timeline
from kscheduler_ui.common.formatting import utc
from kscheduler_ui.common.http import MissingError
from scheduler_core import InputError
from scheduler_core.framework.config import SchedulerConfig
from scheduler_core.history.journal import Entry
from scheduler_core.model.metrics import Sample
from scheduler_core.model.snapshot import Snapshot

# A range is held in memory whole.
MAX_CHANGES = 250_000

_DEFAULT_CHANGES = 50_000
_DEFAULT_REVISIONS = 1_000_000
_SECOND = timedelta(seconds=1)


@dataclass(frozen=True)
class HistoryRange:
    cluster: Cluster
    start: datetime
    end: datetime
    after: int
    until: int

    def read(self) -> tuple[Snapshot, list[Entry]]:
        """The cluster at the start, and its changes. Raises InputError and MissingError."""
        with open_cluster(self.cluster, self.after) as at:
            snapshot = at.snapshot()
        journal, reached, last = [], self.after, self.start
        for last, change in history.changes_between(self.cluster, self.after, self.until):
            reached += 1
            if not issubclass(change.kind, Sample):
                journal.append((last, change))
        if reached < self.until:
            raise InputError(f"The changes after {utc(last)} are no longer stored.")
        return snapshot, journal


def find_range(cluster: Cluster, start: datetime, end: datetime) -> HistoryRange:
    """Cut to the first and last times that are stored. Raises InputError."""
    if end <= start:
        raise InputError("The range must end after it begins.")
    spans = Timeline(cluster).spans
    if not spans:
        raise InputError(f"{cluster.name} has no history, only snapshots.")
    first, last = spans[0].start, spans[-1].end
    if end <= first or start >= last:
        raise InputError(f"History is stored only from {utc(first)} to {utc(last)}.")
    start, end = max(start, first), min(end, last)
    # Times are typed in whole seconds, so a span is taken to fill its first and its last.
    for before, behind in pairwise(spans):
        if start <= behind.start - _SECOND or start < before.end:
            if end >= before.end + _SECOND or end > behind.start:
                raise InputError(
                    f"History has a gap from {utc(before.end)} to {utc(behind.start)}. What came "
                    "and went in it is not known, so choose a range on one side of it."
                )
            span = before
            break
    else:
        span = spans[-1]
    start, end = max(start, span.start), min(end, span.end)
    found = HistoryRange(
        cluster, start, max(start, end), _revision_at(span, start), _revision_at(span, end)
    )
    if (changes := history.count_changes(cluster, found.after, found.until)) > MAX_CHANGES:
        raise InputError(
            f"This range has {changes:,} changes, and a replay takes {MAX_CHANGES:,}. "
            "Choose a shorter one."
        )
    return found


def default_range(spans: list[Span], until: datetime | None) -> tuple[datetime, datetime]:
    """All since the last gap before `until`, or less if that would take long."""
    begun = [span for span in spans if until is None or span.start < until] or spans
    span = next((each for each in reversed(begun) if each.changes), begun[-1])
    end = min(until, span.end) if until and until > span.start else span.end
    length, last = end - span.start, _revision_at(span, end)
    while length > _SECOND and _is_slow(span.cluster, _revision_at(span, end - length), last):
        length /= 2
    return (end - length).replace(microsecond=0), end.replace(microsecond=0)


def range_query(start: datetime, end: datetime) -> str:
    return urlencode({"start": start.isoformat(), "end": end.isoformat()})


def config_at(cluster: Cluster, revision: int | None) -> tuple[SchedulerConfig, Configuration]:
    """`ClusterAt.config` and what it rests on, without loading a state that is not needed."""
    found = history.checkpoint_before(cluster, cluster.revision if revision is None else revision)
    if found is None:
        raise MissingError(f"This moment of {cluster.name} is not stored.")
    return simulation_config(found.configuration, found.own_configuration), found.configuration


def _is_slow(cluster: Cluster, after: int, until: int) -> bool:
    """Samples of measured use are not replayed, but they have to be read."""
    return (
        until - after > _DEFAULT_REVISIONS
        or history.count_changes(cluster, after, until) > _DEFAULT_CHANGES
    )


def _revision_at(span: Span, time: datetime) -> int:
    revision = span.moment_at(time).revision
    assert revision is not None
    return revision
