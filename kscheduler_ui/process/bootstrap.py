"""What `kscheduler serve` puts into the store before it serves, and the children it needs."""

import time

import typer
from django.conf import settings
from django.db import transaction

from kscheduler_ui.audit.log import note
from kscheduler_ui.clusters import history
from kscheduler_ui.clusters.following import follow, follow_demo, own_names
from kscheduler_ui.clusters.models import Cluster, Following
from kscheduler_ui.clusters.presence import presence_of
from kscheduler_ui.process.options import StartOptions
from kscheduler_ui.process.supervisor import Command
from kscheduler_ui.rebalance.models import Schedule
from kscheduler_ui.snapshots.importing import import_snapshot, kept_config
from scheduler_core.cli.inputs import read_engine, read_snapshot, report_skipped
from scheduler_core.cli.terminal import printable, progress, warn
from scheduler_core.framework.config import with_scheduler_name
from scheduler_core.model.errors import InputError
from scheduler_core.model.text import counted

_DEMO_START_SECONDS = 60
_WORKERS = ("1", "2")


def open_source(source: StartOptions) -> None:
    """Raises InputError."""
    _open(source)
    # Those of earlier runs are followed again, whatever was asked for this time.
    for following in Following.objects.filter(enabled=False):
        typer.echo(printable(f"{following.cluster.name} is paused. Resume it under Clusters."))
    for following in Following.objects.filter(enabled=True).exclude(server=""):
        mode = "Live mode is on for" if following.live else "Observing"
        typer.echo(printable(f"{mode} {following.cluster.name} at {following.server}."))


def _open(source: StartOptions) -> None:
    if settings.FOLLOW_DEMO and source.says_anything:
        raise InputError("the demo keeps to its own data and settings, so it takes no others")
    if settings.FOLLOW_DEMO:
        follow_demo()
    elif source.files and source.names_a_cluster:
        raise InputError("-f reads a dump, and the other options name a cluster: give one")
    elif source.files:
        _import_dump(source)
    else:
        try:
            _observe(source)
        except InputError as error:
            if source.says_anything:
                raise
            warn(f"No cluster is being connected: {error}")


def children() -> set[Command]:
    beat = [("beat", "--until-eof")] * Schedule.objects.exists()
    workers = [("worker", "--embedded", name) for name in _WORKERS]
    return {*workers, *beat, *engines("--quiet")}


def engines(*options: str) -> set[Command]:
    slugs = Following.objects.filter(enabled=True).values_list("cluster__slug", flat=True)
    return {("engine", "--until-eof", *options, slug) for slug in slugs}


def wait_for_demo() -> None:
    demo = Cluster.objects.filter(source=Cluster.Source.DEMO).select_related("following", "engine")
    deadline = time.monotonic() + _DEMO_START_SECONDS
    with progress("Scheduling the demo cluster"):
        while time.monotonic() < deadline:
            if (presence := presence_of(demo.get())) and presence.state in ("connected", "paused"):
                return
            time.sleep(0.1)


def _import_dump(source: StartOptions) -> None:
    config = read_engine(source.config).config if source.config else None
    snapshot = read_snapshot(source.files)
    report_skipped(snapshot)
    with progress("Storing the snapshot"):
        stored = import_snapshot(snapshot, source.files[0], source.name, config, source.config)
    size = f"{counted(stored.nodes, 'node')} and {counted(stored.pods, 'pod')}"
    kept = "" if config else kept_config(stored)
    typer.echo(printable(f"Imported {size} as {stored.cluster.name}.{kept}"))


def _observe(source: StartOptions) -> None:
    mirrored, own = read_engine(source.config).config, read_engine(source.live_config).config
    following = follow(source.kubeconfig, source.context, source.name)
    cluster, names, before = following.cluster, own_names(following), following.own_id
    if source.config:
        following.mirrored = history.keep_configuration(cluster, mirrored, source.config)
    if source.live_config:
        own = with_scheduler_name(own, None)
        following.own = history.keep_configuration(cluster, own, source.live_config)
    with transaction.atomic():
        if following.own_id != before:
            action = f"set live mode's settings: config {following.own.digest}, from --live-config"
            note("kscheduler serve", action, cluster)
        live = Following.objects.filter(pk=following.pk, live=True)
        # It was confirmed for other pods.
        if own_names(following) != names and live.update(live=False):
            action = "switched live mode off, as --live-config changed the scheduler's names"
            note("kscheduler serve", action, cluster)
        # A running dashboard may have changed the other fields since they were read.
        following.save(update_fields=["mirrored", "own"])
