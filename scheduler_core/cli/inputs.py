"""From a command's options to a snapshot and an engine."""

from collections.abc import Collection, Iterable

from scheduler_core.cli.terminal import progress, warn
from scheduler_core.framework.config import KIND, SchedulerConfig
from scheduler_core.framework.config_file import read_config
from scheduler_core.framework.engine import Engine
from scheduler_core.model.errors import InputError
from scheduler_core.model.snapshot import Snapshot
from scheduler_core.model.text import counted, listed
from scheduler_core.plugins import build_engine
from scheduler_core.snapshot import Gap, load


def read_snapshot(files: list[str] | None, kubeconfig: str | None, context: str | None) -> Snapshot:
    if files and (kubeconfig or context):
        raise InputError("-f reads a dump, and --kubeconfig or --context a cluster: give one")
    with progress("Reading") as report:
        if files:
            snapshot = load(files, progress=report)
        else:
            from scheduler_core.cluster.reader import read_cluster

            snapshot = read_cluster(kubeconfig, context, report)
    for warning in snapshot.warnings:
        warn(f"Warning: {warning}")
    return snapshot


def report_skipped(snapshot: Snapshot) -> None:
    kinds, parts = snapshot.skipped_kinds, []
    if kinds:
        commonest = [f"{kinds[kind]:,} {kind}" for kind in sorted(kinds, key=lambda k: -kinds[k])]
        parts.append(f"{counted(sum(kinds.values()), 'unused object')} ({listed(commonest, 4)})")
    if snapshot.skipped_files:
        parts.append(f"{counted(snapshot.skipped_files, 'file')} with no Kubernetes objects")
    if parts:
        warn(f"Skipped {listed(parts)}.")


def report_gaps(gaps: Iterable[Gap], pods: Collection[str]) -> None:
    """Those that bear on every answer, or on one of `pods`."""
    for gap in gaps:
        if not gap.pods or not gap.pods.isdisjoint(pods):
            warn(f"Warning: {gap.problem} Fetch it with: {gap.command}")


def read_engine(config_file: str | None) -> Engine:
    if config_file is None:
        return build_engine()
    return engine_from(read_config(config_file), config_file)


def engine_from(config: SchedulerConfig, config_file: str) -> Engine:
    try:
        return build_engine(config)
    except InputError as error:
        raise error.within(file=config_file, obj=KIND) from None
