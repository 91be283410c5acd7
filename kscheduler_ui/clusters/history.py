"""Writing and reading a cluster's history."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain, count
from pathlib import Path
from typing import Any

from django.db.models import F, QuerySet
from django.utils import timezone
from django.utils.text import slugify

from kscheduler_ui.clusters.models import (
    Checkpoint,
    Cluster,
    Configuration,
    JournalChunk,
    version_json,
)
from kscheduler_ui.clusters.versions import record_version
from scheduler_core.cli.terminal import printable
from scheduler_core.framework.config import SchedulerConfig, config_digest, dump_config
from scheduler_core.history.journal import Entry, decode_journal, encode_journal, times_and_kinds
from scheduler_core.model.control_plane import version_of
from scheduler_core.model.metrics import Sample
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.snapshot import Snapshot
from scheduler_core.snapshot import dumps

_CHUNK_ENTRIES = 500

# Small enough that the recorder never waits long for SQLite's one writer.
_DELETE_BATCH = 500


def create_cluster(name: str, source: Cluster.Source) -> Cluster:
    stem = slugify(name.replace(".", "-"))[:60] or "cluster"
    slugs = chain([stem], (f"{stem}-{number}" for number in count(2)))
    slug = next(slug for slug in slugs if not Cluster.objects.filter(slug=slug).exists())
    return Cluster.objects.create(slug=slug, name=name, source=source, opened=timezone.now())


def store_configuration(
    cluster: Cluster, config: SchedulerConfig, path: str | None = None
) -> Configuration:
    return Configuration.objects.get_or_create(
        cluster=cluster,
        digest=config_digest(config),
        path=str(Path(path).resolve()) if path else "",
        defaults={"document": dump_config(config).decode()},
    )[0]


def pack(snapshot: Snapshot) -> Checkpoint:
    """An unsaved checkpoint. This is the slow part, so do it outside any transaction."""
    data = dumps(snapshot)
    pods = list(snapshot.of(Pod))
    version = version_of(snapshot.objects)
    return Checkpoint(
        time=snapshot.taken_at,
        version=printable(version.cluster),
        version_json=version_json(version),
        nodes=sum(1 for _ in snapshot.of(Node)),
        pods=len(pods),
        pending=sum(pod.awaits_node for pod in pods),
        size_bytes=len(data),
        sha256=hashlib.sha256(data).hexdigest(),
        data=data,
    )


def add_checkpoint(
    cluster: Cluster, checkpoint: Checkpoint, configuration: Configuration, revision: int
) -> None:
    """A revision that the journal does not reach begins a new epoch."""
    earlier = checkpoint_before(cluster, revision)
    reached = JournalChunk.objects.filter(cluster=cluster, after__lt=revision, until__gte=revision)
    checkpoint.epoch = earlier.epoch if earlier and reached.exists() else revision
    checkpoint.cluster, checkpoint.configuration = cluster, configuration
    checkpoint.revision = revision
    later = Checkpoint.objects.filter(cluster=cluster, revision__gt=revision)
    checkpoint.bytes_before = cluster.bytes_written
    if earlier and later.exists():
        checkpoint.bytes_before = earlier.bytes_before
    if earlier and checkpoint.epoch == earlier.epoch:
        checkpoint.own_configuration_id = earlier.own_configuration_id
    checkpoint.save()
    record_version(cluster, revision, checkpoint.time, checkpoint.kubernetes)
    count_bytes(cluster, checkpoint.size_bytes)
    _raise_revision(cluster, revision)


def add_changes(cluster: Cluster, after: int, entries: Sequence[Entry]) -> None:
    for start in range(0, len(entries), _CHUNK_ENTRIES):
        chunk = entries[start : start + _CHUNK_ENTRIES]
        data = encode_journal(chunk)
        count_bytes(cluster, len(data))
        JournalChunk.objects.create(
            cluster=cluster,
            after=after + start,
            until=after + start + len(chunk),
            samples_before=cluster.samples,
            first_time=chunk[0][0],
            last_time=chunk[-1][0],
            data=data,
        )
        if samples := count_samples(chunk):
            cluster.samples += samples
            Cluster.objects.filter(pk=cluster.pk).update(samples=F("samples") + samples)
    _raise_revision(cluster, after + len(entries))


def count_samples(entries: Iterable[Entry]) -> int:
    return sum(issubclass(change.kind, Sample) for _, change in entries)


def count_changes(cluster: Cluster, after: int, until: int) -> int:
    """Between two stored revisions, leaving out measured use."""
    return until - after - (_samples_at(cluster, until) - _samples_at(cluster, after))


def _samples_at(cluster: Cluster, revision: int) -> int:
    chunks = JournalChunk.objects.filter(cluster=cluster).order_by("until")
    chunk = chunks.filter(until__gt=revision).first() or chunks.last()
    if chunk is None:
        return 0
    taken = max(revision - chunk.after, 0)
    entries = times_and_kinds(bytes(chunk.data))[:taken] if taken else []
    return chunk.samples_before + sum(issubclass(kind, Sample) for _, kind in entries)


def count_bytes(cluster: Cluster, size: int) -> None:
    cluster.bytes_written += size
    Cluster.objects.filter(pk=cluster.pk).update(bytes_written=F("bytes_written") + size)


def checkpoint_before(cluster: Cluster, revision: int) -> Checkpoint | None:
    """The latest one at or before a revision, without its data."""
    found = Checkpoint.objects.filter(cluster=cluster, revision__lte=revision)
    found = found.defer("data").select_related("configuration", "own_configuration")
    return found.order_by("-revision").first()


def time_at(cluster: Cluster, revision: int) -> datetime | None:
    """To within one chunk of the journal. None if the journal does not reach that revision."""
    chunk = JournalChunk.objects.filter(cluster=cluster, until__gte=revision).order_by("until")
    found = chunk.values_list("after", "last_time").first()
    return found[1] if found and found[0] < revision else None


def changes_between(cluster: Cluster, after: int, until: int) -> Iterator[Entry]:
    """Ends early at a gap."""
    chunks = JournalChunk.objects.filter(cluster=cluster, until__gt=after, after__lt=until)
    for chunk in chunks.order_by("until") if after < until else ():
        if chunk.after > after:
            return
        yield from decode_journal(bytes(chunk.data), after - chunk.after, until - chunk.after)
        after = chunk.until


def _raise_revision(cluster: Cluster, revision: int) -> None:
    cluster.revision = max(cluster.revision, revision)
    Cluster.objects.filter(pk=cluster.pk, revision__lt=revision).update(revision=revision)


def delete_in_batches(rows: QuerySet[Any]) -> None:
    while batch := list(rows.values_list("pk", flat=True)[:_DELETE_BATCH]):
        rows.filter(pk__in=batch).only("pk").delete()
