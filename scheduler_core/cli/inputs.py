"""Reading a command's input: the cluster or dump, a recording, and the scheduler config."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from scheduler_core.analysis.view import ClusterView
from scheduler_core.cli.progress import progress
from scheduler_core.cli.terminal import warn
from scheduler_core.cluster.target import CURRENT, Target
from scheduler_core.framework.config import KIND, SchedulerConfig, parse_config, read_config
from scheduler_core.framework.engine import Engine
from scheduler_core.framework.not_judged import require_whole_cluster
from scheduler_core.model.control_plane import UNKNOWN, ControlPlane, with_choice
from scheduler_core.model.errors import InputError, located
from scheduler_core.model.pod import Pod
from scheduler_core.model.scheduler_names import BUILT_IN_SCHEDULERS
from scheduler_core.model.snapshot import Snapshot, Unread
from scheduler_core.model.text import counted, listed
from scheduler_core.plugins import build_engine
from scheduler_core.snapshot import Gap, gaps, load, load_stream
from scheduler_core.snapshot.instance_types import read_instance_types
from scheduler_core.state import ClusterState

if TYPE_CHECKING:
    from scheduler_core.analysis.replay import Recording


def read_snapshot(
    files: list[str] | None,
    target: Target = CURRENT,
    namespaces: Sequence[str] = (),
    choice: ControlPlane = UNKNOWN,
) -> Snapshot:
    """`namespaces` are read if the whole cluster may not be."""
    if files and target.flags:
        raise InputError("-f reads a dump, and --kubeconfig, --context or --as a cluster: give one")
    # A spinner would erase the prompt of an exec plugin, which runs before the first listing.
    with progress("Reading" if files else "") as report:
        if files:
            snapshot = load(
                files,
                progress=report,
                kubernetes_version=choice.kubernetes_version,
                feature_gates=choice.feature_gates,
            )
        else:
            from scheduler_core.cluster.reader import read_cluster

            snapshot = read_cluster(target, progress=report, namespaces=namespaces)
            snapshot = replace(snapshot, objects=with_choice(snapshot.objects, choice))
    for warning in snapshot.warnings:
        warn(f"Warning: {warning}")
    return snapshot


def read_view(
    files: list[str] | None,
    target: Target,
    choice: ControlPlane,
    engine: Engine,
    seed: int,
    namespaces: Sequence[str] = (),
    instance_types: str | None = None,
) -> ClusterView:
    types = read_instance_types(instance_types) if instance_types else None
    snapshot = read_snapshot(files, target, namespaces, choice)
    report_skipped(snapshot)
    with progress("Indexing the cluster"):
        view = ClusterView(snapshot, engine, seed=seed)
    if types:
        view.use_instance_types(types)
    return view


def read_running(
    view: ClusterView, files: list[str] | None, target: Target, lease_namespace: str | None = None
) -> dict[str, bool]:
    """Whether the additional schedulers that pods name are running. A dump does not say."""
    pods = view.state.objects.of(Pod).values()
    names = sorted({pod.scheduler_name for pod in pods} - {*BUILT_IN_SCHEDULERS})
    if files or not names:
        return {}
    from scheduler_core.cluster.connection import Connection
    from scheduler_core.cluster.lease import DEFAULT_NAMESPACE, running_schedulers

    with Connection(target) as connection:
        return running_schedulers(connection, lease_namespace or DEFAULT_NAMESPACE, names)


def read_recording(
    files: list[str] | None, target: Target = CURRENT, choice: ControlPlane = UNKNOWN
) -> tuple["Recording", SchedulerConfig | None]:
    """With the cluster's config, if the input holds one."""
    from scheduler_core.analysis.replay import Recording, from_dump
    from scheduler_core.analysis.replay.recording import under_choice
    from scheduler_core.history.journal import decode_journal
    from scheduler_core.history.range_file import is_range_file, read_range

    path = next(filter(is_range_file, files or ()), None)
    if path is None:
        snapshot = read_snapshot(files, target, choice=choice)
        require_whole_cluster(ClusterState(snapshot.of(Unread)))
        report_skipped(snapshot)
        report_gaps(gaps(snapshot))
        return from_dump(snapshot), None
    if files != [path] or target.flags:
        raise InputError("is a range, which cannot be merged with other input", file=path)
    content = read_range(path)
    with located(file=path):
        journal = decode_journal(content.journal)
        if any(time.tzinfo is None for time, _ in journal):
            raise InputError("has a time without a zone", field="journal")
        objects = load_stream(io.BytesIO(content.snapshot), path).objects
        config = parse_config(content.config, path)
    journal = [(time, under_choice(change, choice)) for time, change in journal]
    return Recording(with_choice(objects, choice), journal, content.start, content.end), config


def report_skipped(snapshot: Snapshot) -> None:
    kinds, parts = snapshot.skipped_kinds, []
    if kinds:
        commonest = [f"{kinds[kind]:,} {kind}" for kind in sorted(kinds, key=lambda k: -kinds[k])]
        parts.append(f"{counted(sum(kinds.values()), 'unused object')} ({listed(commonest, 4)})")
    if snapshot.skipped_files:
        parts.append(f"{counted(snapshot.skipped_files, 'file')} with no Kubernetes objects")
    if parts:
        warn(f"Skipped {listed(parts)}.")


def report_gaps(missing: Iterable[Gap]) -> None:
    for gap in missing:
        warn(f"Warning: {gap.problem} Fetch it with: {gap.command}")


def read_engine(config_file: str | None) -> Engine:
    if config_file is None:
        return build_engine()
    return engine_from(read_config(config_file), config_file)


def engine_from(config: SchedulerConfig, config_file: str) -> Engine:
    with located(file=config_file, obj=KIND):
        return build_engine(config)
