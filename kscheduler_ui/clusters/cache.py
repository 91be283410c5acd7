"""Opening a moment of a cluster, by the shortest way from what this process already holds."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

from kscheduler_ui.clusters import background, history, kept
from kscheduler_ui.clusters.cluster_at import ClusterAt, is_large
from kscheduler_ui.clusters.kept import Kept, Place
from kscheduler_ui.clusters.models import Checkpoint, Cluster
from kscheduler_ui.web.errors import MissingError

# Samples of measured use pile up even in a quiet cluster while nobody looks.
_WORTH_A_RELOAD = 10_000
# As many changes as a request applies by itself, in a large cluster.
_FEW_CHANGES = 600
_CHANGES_PER_MARK = 500
# Pages get the lock between one batch and the next.
_BATCH = 100


@contextmanager
def open_cluster(
    cluster: Cluster, revision: int | None = None, *, wait: bool = True
) -> Iterator[ClusterAt]:
    """The cluster at a revision, or with None at its newest. Raises MissingError.

    Without `wait`, slow work goes on in the background. Meanwhile the newest may be behind
    `cluster.revision`, and if there is nothing to show, it raises LoadingError.
    """
    moment = _Moment.of(cluster, revision, for_pages=not wait)
    at = moment.build() if wait or not is_large(moment.checkpoint) else moment.at_once()
    with at.lock:
        at.rest_on(moment.checkpoint)
        yield at


def prepare(cluster: Cluster) -> None:
    """Begin to load its newest moment, if a page would have to wait for that."""
    moment = _Moment.of(cluster, None, for_pages=True)
    if is_large(moment.checkpoint):
        background.begin(moment.place, moment.build)


def keep_up() -> None:
    """Bring each large state that follows a journal up to date, so that no page has to."""
    for place, held in kept.following().items():
        if not held.at.large:
            continue
        cluster = Cluster.objects.filter(pk=held.at.checkpoint.cluster_id).first()
        checkpoint = cluster and history.checkpoint_before(cluster, cluster.revision)
        if not (cluster and checkpoint and _line(cluster, checkpoint) == place.line):
            kept.drop(place)
        elif held.at.revision < cluster.revision:
            _Moment.of(cluster, None, for_pages=True).build(using=False)
    kept.trim()


@dataclass(frozen=True)
class _Moment:
    cluster: Cluster
    checkpoint: Checkpoint
    """The last one at or before it."""
    revision: int
    place: Place
    for_pages: bool

    @classmethod
    def of(cls, cluster: Cluster, revision: int | None, *, for_pages: bool) -> "_Moment":
        wanted = cluster.revision if revision is None else revision
        checkpoint = history.checkpoint_before(cluster, wanted)
        if checkpoint is None or wanted > cluster.revision:
            raise _gone(cluster)
        checkpoint.cluster = cluster
        if revision is None and cluster.source == Cluster.Source.DUMPS:
            wanted = revision = checkpoint.revision
        place = Place(_line(cluster, checkpoint), revision)
        return cls(cluster, checkpoint, wanted, place, for_pages)

    def at_once(self) -> ClusterAt:
        """Raises LoadingError."""
        held = kept.get(self.place)
        if self.place.revision is None:
            near = held.at if held else None
        else:
            near = kept.nearest(self.place.line, self.revision)
        if near and self.revision - near.revision <= _FEW_CHANGES:
            return self.build()
        if held:
            background.begin(self.place, self.build)
            return held.at
        what = "" if self.place.revision is None else "this moment of "
        return background.soon(self.place, self.build, f"Opening {what}{self.cluster.name}")

    def build(self, *, using: bool = True) -> ClusterAt:
        with kept.builder(self.place):
            held = kept.get(self.place, using=using)
            if self.place.revision is None:
                return self._present(held)
            if held is None:
                kept.put(self.place, held := Kept(self._past()))
            return held.at

    def _present(self, held: Kept | None) -> ClusterAt:
        """One state follows the journal, through later checkpoints, for as long as it can."""
        if held and self._is_worth_going_on_from(held.at):
            self._advance(held.at, held)
        # It may be too far behind, or retention has taken the changes that would have led here.
        if held is None or held.at.revision < self.checkpoint.revision:
            held = Kept(self._at_checkpoint().fork())
            self._advance(held.at, held)
            kept.put(self.place, held)
        return held.at

    def _past(self) -> ClusterAt:
        near = kept.nearest(self.place.line, self.revision)
        if near and self._is_worth_going_on_from(near):
            self._advance(at := near.fork())
            if at.revision == self.revision:
                return at
        if self.revision == self.checkpoint.revision:
            return self._load()
        self._advance(at := self._at_checkpoint().fork())
        if at.revision != self.revision:
            raise _gone(self.cluster)
        return at

    def _is_worth_going_on_from(self, at: ClusterAt) -> bool:
        return self.checkpoint.revision - at.revision <= max(at.size // 2, _WORTH_A_RELOAD)

    def _at_checkpoint(self) -> ClusterAt:
        revision = self.checkpoint.revision
        place = self.place._replace(revision=revision)
        return _Moment(self.cluster, self.checkpoint, revision, place, self.for_pages).build()

    def _load(self) -> ClusterAt:
        if not (self.for_pages and is_large(self.checkpoint)):
            return ClusterAt(self.checkpoint)
        with background.loading_for_long():
            at = ClusterAt(self.checkpoint)
            at.build_indexes()
            return at

    def _advance(self, at: ClusterAt, marking: Kept | None = None) -> None:
        entries = history.changes_between(self.cluster, at.revision, self.revision)
        while batch := list(islice(entries, _BATCH)):
            with at.lock:
                at.advance(batch)
            if marking and at.large:
                marking.unmarked += len(batch) - history.count_samples(batch)
                if marking.unmarked >= _CHANGES_PER_MARK and self._is_recent(at, marking):
                    marking.marks.append(at.fork())
                    marking.unmarked = 0

    def _is_recent(self, at: ClusterAt, marking: Kept) -> bool:
        """Or else a mark would be pushed out by later ones before anybody could use it."""
        return self.revision - at.revision <= _CHANGES_PER_MARK * (marking.marks.maxlen or 0)


def _line(cluster: Cluster, checkpoint: Checkpoint) -> Hashable:
    if cluster.source == Cluster.Source.DUMPS:
        return checkpoint.pk, checkpoint.created
    return cluster.pk, cluster.opened, checkpoint.epoch


def _gone(cluster: Cluster) -> MissingError:
    return MissingError(f"This moment of {cluster.name} is not stored. It may have been deleted.")
