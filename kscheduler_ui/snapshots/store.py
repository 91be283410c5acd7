"""Storing, finding and deleting snapshots, for the pages, the API and `serve -f`."""

import re
from pathlib import Path

from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone

from kscheduler_ui.audit.log import audit
from kscheduler_ui.clusters import history
from kscheduler_ui.clusters.models import Checkpoint, Cluster
from kscheduler_ui.clusters.usage import of_dump
from kscheduler_ui.clusters.versions import without_choice
from kscheduler_ui.common.http import first_or_404
from scheduler_core.framework.config import SchedulerConfig, config_digest, parse_config
from scheduler_core.framework.managed import preset_caveat
from scheduler_core.model.control_plane import UNKNOWN, ControlPlane
from scheduler_core.model.snapshot import Snapshot
from scheduler_core.plugins.presets import config_shown_by

_SUFFIXES = re.compile(r"(\.(json|ya?ml|txt|gz|tgz|tar|zip))+$", re.IGNORECASE)


def choice_for(file: str, cluster_name: str) -> ControlPlane:
    """The setting of the cluster that a dump would be added to. Load the dump under it."""
    dumps = Cluster.objects.filter(source=Cluster.Source.DUMPS)
    cluster = dumps.filter(name=_names(file, cluster_name)[1]).first()
    return cluster.choice if cluster else UNKNOWN


def import_snapshot(
    snapshot: Snapshot,
    file: str,
    cluster_name: str,
    config: SchedulerConfig | None,
    config_path: str | None = None,
    *,
    loaded_under: ControlPlane = UNKNOWN,
) -> Checkpoint:
    """Without a config, the cluster keeps its last. The newest snapshot is not added twice."""
    name, cluster_name = _names(file, cluster_name)
    checkpoint = history.pack(without_choice(snapshot, loaded_under))
    checkpoint.name = name[:200] or "dump"
    usage = of_dump(snapshot)
    with transaction.atomic():
        dumps = Cluster.objects.select_for_update().filter(source=Cluster.Source.DUMPS)
        cluster = dumps.filter(name=cluster_name).first()
        cluster = cluster or history.create_cluster(cluster_name, Cluster.Source.DUMPS)
        cluster.opened = timezone.now()
        cluster.save(update_fields=["opened"])
        newest = history.checkpoint_before(cluster, cluster.revision)
        if config is None and (shown := _shown_config(snapshot, newest)):
            config = shown
        configuration = (
            newest.configuration
            if newest and config is None
            else history.store_configuration(cluster, config or SchedulerConfig(), config_path)
        )
        if newest and (newest.sha256, newest.configuration) == (checkpoint.sha256, configuration):
            return newest
        history.add_checkpoint(cluster, checkpoint, configuration, cluster.revision + 1)
        if usage:
            usage.cluster, usage.dump = cluster, checkpoint
            usage.save()
    return checkpoint


def _shown_config(snapshot: Snapshot, newest: Checkpoint | None) -> SchedulerConfig | None:
    """The preset that the dump asks for, unless somebody has given the cluster a config."""
    last = parse_config(newest.configuration.document.encode()) if newest else SchedulerConfig()
    shown = config_shown_by(snapshot.objects, SchedulerConfig())
    unchosen = last.kscheduler_preset or last == SchedulerConfig()
    return shown if shown.kscheduler_preset and unchosen else None


def kept_config_note(stored: Checkpoint) -> str:
    """What to tell somebody who gave no config."""
    if caveat := preset_caveat(parse_config(stored.configuration.document.encode())):
        return f" {caveat}"
    default = stored.configuration.digest == config_digest(SchedulerConfig())
    return "" if default else " It keeps the scheduler config of the snapshot before it."


def _names(file: str, cluster_name: str) -> tuple[str, str]:
    """Of the snapshot and of its cluster."""
    name = _storable("standard input" if file == "-" else Path(file).resolve().name)
    return name, (_storable(cluster_name) or _SUFFIXES.sub("", name) or "cluster")[:100]


def _storable(text: str) -> str:
    """A file's name need not be valid Unicode."""
    return text.encode(errors="replace").decode().strip()


def snapshots() -> QuerySet[Checkpoint]:
    return Checkpoint.objects.exclude(name="").defer("data").select_related("cluster")


def find(pk: int) -> Checkpoint:
    message = "There is no such snapshot. It may have been deleted."
    return first_or_404(snapshots().filter(pk=pk), message)


@transaction.atomic
def delete(request: HttpRequest, snapshot: Checkpoint) -> None:
    audit(request, snapshot.cluster, f"deleted the snapshot {snapshot.name}")
    if snapshot.cluster.source == Cluster.Source.DUMPS:
        snapshot.delete()
    else:
        # History may rest on it. Without a name, it goes when retention no longer needs it.
        Checkpoint.objects.filter(pk=snapshot.pk).update(name="")
