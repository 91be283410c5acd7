"""What `kscheduler serve` imports or connects at its start, and the child processes it needs."""

import time
from pathlib import Path

import typer
from django.conf import settings
from django.db import transaction

from kscheduler_ui.audit.log import COMMAND_LINE, audit_as
from kscheduler_ui.clusters import history
from kscheduler_ui.clusters.following import follow, follow_demo, own_names
from kscheduler_ui.clusters.instance_types import save_instance_types
from kscheduler_ui.clusters.models import Cluster, Following
from kscheduler_ui.clusters.status import connection_status
from kscheduler_ui.clusters.versions import save_choice
from kscheduler_ui.process.options import StartOptions
from kscheduler_ui.process.supervisor import ChildCommand
from kscheduler_ui.process.workers import ServeWorkers
from kscheduler_ui.rebalance.models import Schedule
from kscheduler_ui.snapshots.store import choice_for, import_snapshot, kept_config_note
from scheduler_core.cli.inputs import read_engine, read_snapshot, report_skipped
from scheduler_core.cli.progress import progress
from scheduler_core.cli.terminal import printable, warn
from scheduler_core.demo.shop.node_pools import instance_types
from scheduler_core.framework.config import with_scheduler_name
from scheduler_core.model.control_plane import UNKNOWN, ControlPlane, choose
from scheduler_core.model.errors import InputError
from scheduler_core.model.text import counted
from scheduler_core.snapshot.instance_types import read_instance_types

_DEMO_START_SECONDS = 60


def apply_options(start: StartOptions) -> None:
    """Raises InputError."""
    _open(start)
    # Those of earlier runs are followed again, whatever was asked for this time.
    for following in Following.objects.filter(enabled=False):
        typer.echo(printable(f"{following.cluster.name} is paused. Resume it under Clusters."))
    for following in Following.objects.filter(enabled=True).exclude(server=""):
        mode = "Live mode is on for" if following.live else "Observing"
        typer.echo(printable(f"{mode} {following.cluster.name} at {following.server}."))
    # The setting outlasts the flag that made it.
    for cluster in Cluster.objects.with_data().exclude(kubernetes_version=""):
        mirrored = f"{cluster.name} is set to Kubernetes {cluster.kubernetes_version}"
        typer.echo(printable(f"{mirrored}. Change that under Schedulers."))


def choose_for_all(choice: ControlPlane) -> None:
    for cluster in Cluster.objects.filter(following__isnull=False):
        _choose(cluster, choice)


@transaction.atomic
def _choose(cluster: Cluster, given: ControlPlane) -> None:
    if given != UNKNOWN and (action := save_choice(cluster, _over(cluster.choice, given))):
        audit_as(COMMAND_LINE, action, cluster)


def _over(setting: ControlPlane, given: ControlPlane) -> ControlPlane:
    """An option replaces its part of the setting, so a gate that it no longer names is unset."""
    return choose(
        given.kubernetes_version or setting.kubernetes_version,
        given.feature_gates or setting.feature_gates,
    )


def _open(start: StartOptions) -> None:
    if settings.FOLLOW_DEMO and start.any_given:
        raise InputError("the demo keeps to its own data and settings, so it takes no others")
    if settings.FOLLOW_DEMO:
        demo = follow_demo().cluster
        _choose(demo, start.choice)
        save_instance_types(demo, instance_types(), "the demo's made-up list")
        return
    if start.files and start.names_a_cluster:
        raise InputError("-f reads a dump, and the other options name a cluster: give one")
    types = read_instance_types(start.instance_types) if start.instance_types else None
    try:
        cluster = _import_dump(start) if start.files else _observe(start)
    except InputError as error:
        if start.any_given:
            raise
        warn(f"No cluster is being connected: {error}")
        return
    with transaction.atomic():
        file = Path(start.instance_types or "").name
        if types and (action := save_instance_types(cluster, types, file)):
            audit_as(COMMAND_LINE, action, cluster)


def children(workers: ServeWorkers) -> set[ChildCommand]:
    beat = [("beat", "--until-eof")] * Schedule.objects.exists()
    return {*workers.wanted(), *beat, *engines("--quiet")}


def engines(*options: str) -> set[ChildCommand]:
    slugs = Following.objects.filter(enabled=True).values_list("cluster__slug", flat=True)
    return {("engine", "--until-eof", *options, slug) for slug in slugs}


def wait_for_demo() -> None:
    demo = Cluster.objects.filter(source=Cluster.Source.DEMO).with_status()
    deadline = time.monotonic() + _DEMO_START_SECONDS
    with progress("Scheduling the demo cluster"):
        while time.monotonic() < deadline:
            connection = connection_status(demo.get())
            if connection and connection.state in ("connected", "paused"):
                return
            time.sleep(0.1)


def _import_dump(start: StartOptions) -> Cluster:
    config = read_engine(start.config).config if start.config else None
    choice = _over(choice_for(start.files[0], start.name), start.choice)
    snapshot = read_snapshot(start.files, choice=choice)
    report_skipped(snapshot)
    with progress("Storing the snapshot"):
        stored = import_snapshot(
            snapshot, start.files[0], start.name, config, start.config, loaded_under=choice
        )
    _choose(stored.cluster, start.choice)
    size = f"{counted(stored.nodes, 'node')} and {counted(stored.pods, 'pod')}"
    kept = "" if config else kept_config_note(stored)
    typer.echo(printable(f"Imported {size} as {stored.cluster.name}.{kept}"))
    return stored.cluster


def _observe(start: StartOptions) -> Cluster:
    mirrored, own = read_engine(start.config).config, read_engine(start.live_config).config
    following = follow(start.kubeconfig, start.context, start.name)
    cluster, names, before = following.cluster, own_names(following), following.own_id
    if start.config:
        following.mirrored = history.store_configuration(cluster, mirrored, start.config)
    if start.live_config:
        own = with_scheduler_name(own, None)
        following.own = history.store_configuration(cluster, own, start.live_config)
    with transaction.atomic():
        _choose(cluster, start.choice)
        if following.own_id != before:
            action = f"set live mode's settings: config {following.own.digest}, from --live-config"
            audit_as("kscheduler serve", action, cluster)
        live = Following.objects.filter(pk=following.pk, live=True)
        # It was confirmed for other pods.
        if own_names(following) != names and live.update(live=False):
            action = "switched live mode off, as --live-config changed the scheduler's names"
            audit_as("kscheduler serve", action, cluster)
        # A running dashboard may have changed the other fields since they were read.
        following.save(update_fields=["mirrored", "own"])
    return cluster
