"""Storing, reading and pruning a cluster's rollups of measured use."""

import hashlib
from datetime import datetime
from functools import lru_cache
from typing import Any

from django.conf import settings

from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.models import Cluster, UsageRollup
from scheduler_core.analysis.usage.profiles import Profiles
from scheduler_core.analysis.usage.rollup import (
    DAY_SECONDS,
    Rollup,
    decode_rollup,
    encode_rollup,
    merged,
)
from scheduler_core.analysis.usage.samples import FileSamples
from scheduler_core.explain.explainer import time_of
from scheduler_core.model.snapshot import Snapshot

# Rollups get this fraction of the history's bytes, and so outlast a journal that was cut for size.
_RETENTION_DIVISOR = 8


def fields_of(rollup: Rollup) -> dict[str, Any]:
    data = encode_rollup(rollup)
    return {
        "last_seconds": int(rollup.last.max(initial=0)),
        "size_bytes": len(data),
        "sha256": hashlib.sha256(data).hexdigest(),
        "data": data,
    }


def of_dump(snapshot: Snapshot) -> UsageRollup | None:
    """Unsaved, and without its cluster and its dump."""
    samples = FileSamples()
    samples.read(snapshot.objects, time_of(snapshot))
    return UsageRollup(**fields_of(samples.rollup())) if samples else None


def add_days(cluster: Cluster, days: dict[int, Rollup]) -> None:
    UsageRollup.objects.bulk_create(
        UsageRollup(cluster=cluster, day=day, **fields_of(rollup)) for day, rollup in days.items()
    )


def profiles_at(at: ClusterAt) -> Profiles:
    """Up to that dump, or to the end of that moment's day. Raises InputError."""
    return _profiles(rollups_at(at))


def rollups_at(at: ClusterAt) -> tuple[tuple[str, int], ...]:
    """The digest and the key of each."""
    cluster = at.checkpoint.cluster
    rows = UsageRollup.objects.filter(cluster=cluster)
    if cluster.source == Cluster.Source.DUMPS:
        rows = rows.filter(dump__revision__lte=at.revision)
    else:
        rows = rows.filter(day__lte=_day_of(at.now))
    # By digest, so that a dump that was uploaded twice counts once.
    return tuple(dict(rows.order_by("pk").values_list("sha256", "pk")).items())


def prune(cluster: Cluster, cutoff: datetime) -> None:
    """The newest day is kept whatever its size."""
    days = UsageRollup.objects.filter(cluster=cluster, dump=None)
    days.filter(day__lt=_day_of(cutoff)).delete()
    total = 0
    for day, size in days.order_by("-day").values_list("day", "size_bytes"):
        if total and total + size > settings.RETENTION_BYTES / _RETENTION_DIVISOR:
            days.filter(day__lte=day).delete()
            return
        total += size


def purge(cluster: Cluster) -> None:
    UsageRollup.objects.filter(cluster=cluster).delete()


@lru_cache(maxsize=4)
def _profiles(versions: tuple[tuple[str, int], ...]) -> Profiles:
    rows = UsageRollup.objects.filter(pk__in=[pk for _, pk in versions])
    return Profiles(merged([decode_rollup(bytes(d)) for d in rows.values_list("data", flat=True)]))


def _day_of(time: datetime) -> int:
    return int(time.timestamp()) // DAY_SECONDS
