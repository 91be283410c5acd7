"""`kscheduler simulate right-size` and `colocation`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from scheduler_core.analysis.view import ClusterView
from scheduler_core.cli import options
from scheduler_core.cli.capacity import IgnoreZones, run_trials
from scheduler_core.cli.inputs import (
    read_engine,
    read_recording,
    read_running,
    read_snapshot,
    read_view,
    report_gaps,
)
from scheduler_core.cli.options import CommonOptions
from scheduler_core.cli.terminal import print_and_exit, warn
from scheduler_core.cli.what_if_options import WhatIfOptions
from scheduler_core.explain.explainer import time_of
from scheduler_core.model.decoding import convert
from scheduler_core.model.errors import InputError
from scheduler_core.model.kinds import KINDS
from scheduler_core.model.pod import Pod
from scheduler_core.model.snapshot import Snapshot
from scheduler_core.plugins import build_engine
from scheduler_core.snapshot.instance_types import read_instance_types

if TYPE_CHECKING:
    from scheduler_core.analysis.capacity.trials import Trials
    from scheduler_core.analysis.usage.colocation import Colocation
    from scheduler_core.analysis.usage.profiles import Profiles
    from scheduler_core.analysis.usage.right_size import RightSize
    from scheduler_core.analysis.usage.samples import FileSamples

_Earlier = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[EARLIER]...",
        help="Earlier snapshots or saved ranges of the same cluster, for their samples.",
        show_default=False,
    ),
]
_Headroom = Annotated[int, typer.Option(min=0, max=500, metavar="PERCENT", help="Added on top.")]


@options.with_groups
def right_size_command(
    common: CommonOptions,
    earlier: _Earlier = None,
    percentile: Annotated[
        int, typer.Option(min=50, max=100, metavar="N", help="Of CPU. Memory goes by its peak.")
    ] = 95,
    cpu_headroom: _Headroom = 15,
    memory_headroom: _Headroom = 25,
    min_hours: Annotated[
        int, typer.Option(min=2, max=10_000, metavar="N", help="Hours that must have a sample.")
    ] = 24,
    ignored_kinds: Annotated[
        list[str] | None,
        typer.Option(
            "--ignore-kind", metavar="KIND", help="Accept that it is not judged. Repeatable."
        ),
    ] = None,
    ignore_zones: IgnoreZones = False,
    instance_types: options.InstanceTypesFile = None,
) -> None:
    """Set requests by measured use, and count the nodes freed. Exits with 1 if none changes."""
    from scheduler_core.analysis.usage.right_size import right_size
    from scheduler_core.analysis.usage.sizing import RightSizeQuestion

    question = RightSizeQuestion(percentile, cpu_headroom, memory_headroom, min_hours, ignore_zones)

    def ask(trials: Trials, profiles: Profiles) -> RightSize:
        if profiles and profiles.too_few(min_hours):
            warn("For more samples, give earlier snapshots or saved ranges as arguments.")
        return right_size(trials, profiles, question)

    _run(common, earlier, ask, ignored_kinds, instance_types)


@options.with_groups
def colocation(
    common: CommonOptions,
    earlier: _Earlier = None,
    cpu: Annotated[str, typer.Option(metavar="QUANTITY", help="Of one batch pod.")] = "500m",
    memory: Annotated[str, typer.Option(metavar="QUANTITY", help="Of one batch pod.")] = "1Gi",
    margin: Annotated[
        int, typer.Option(min=0, max=90, metavar="PERCENT", help="Of each node, kept clear.")
    ] = 10,
) -> None:
    """Fit batch pods into what is requested but unused. Exits with 1 if none fits."""
    from scheduler_core.analysis.usage.colocation import ColocationQuestion, colocate

    try:
        question = convert({"cpu": cpu, "memory": memory, "margin": margin}, ColocationQuestion)
        question.needs()
    except InputError as error:
        raise InputError(error.problem, field=f"--{error.field}") from None
    _run(common, earlier, lambda trials, profiles: colocate(trials, profiles, question))


def _run(
    common: CommonOptions,
    earlier: list[str] | None,
    ask: Callable[[Trials, Profiles], RightSize | Colocation],
    ignored_kinds: list[str] | None = None,
    instance_types: str | None = None,
) -> NoReturn:
    from scheduler_core.analysis.usage.profiles import Profiles
    from scheduler_core.analysis.usage.right_size import RightSize
    from scheduler_core.analysis.usage.samples import FETCH_COMMAND, FileSamples
    from scheduler_core.cli.capacity_text import print_result
    from scheduler_core.model.metrics import NodeMetrics, PodMetrics

    samples = FileSamples()
    types = read_instance_types(instance_types) if instance_types else None
    view = _read(common, samples)
    view.use_instance_types(types)
    objects = view.state.objects
    for path in earlier or ():
        _read_earlier(path, samples)
    if not (samples or len(objects.of(PodMetrics)) or len(objects.of(NodeMetrics))):
        warn(f"Warning: The input has no measured use. Fetch it with: {FETCH_COMMAND}")
    running = read_running(view, common.files, common.target)
    scenario = WhatIfOptions(ignored_kinds=ignored_kinds).builder().scenario
    result = run_trials(view, lambda t: ask(t, Profiles(samples.rollup())), running, scenario)
    drains = isinstance(result, RightSize) and bool(result.workloads)
    report_gaps(view.warnings(objects.of(Pod), "drain" if drains else None))
    doubtful = drains and result.doubtful
    print_and_exit(result, view.version, common.output, print_result, doubtful=doubtful)


def _read(common: CommonOptions, samples: FileSamples) -> ClusterView:
    """Reads the cluster and its samples. A range file gives the cluster at its end."""
    from scheduler_core.history.range_file import is_range_file

    engine = read_engine(common.config)
    if any(map(is_range_file, common.files or ())):
        recording, stored = read_recording(common.files, common.target, common.choice)
        samples.read(recording.objects, recording.start, recording.changes())
        # Whoever made a range file must not get to choose what is called or loaded here.
        engine = engine if common.config else build_engine(stored, trusted=False)
        start = Snapshot([*recording.objects], frozenset(KINDS))
        view = ClusterView(start, engine, watched=True, seed=common.seed)
        view.advance(recording.journal)
        view.time = recording.end
        return view
    view = read_view(common.files, common.target, common.choice, engine, common.seed)
    samples.read(view.state.objects.all(), view.now)
    return view


def _read_earlier(path: str, samples: FileSamples) -> None:
    from scheduler_core.history.range_file import is_range_file

    before = len(samples)
    if is_range_file(path):
        recording, _ = read_recording([path])
        samples.read(recording.objects, recording.start, recording.changes())
    else:
        snapshot = read_snapshot([path])
        samples.read(snapshot.objects, time_of(snapshot))
    if len(samples) == before:
        warn(f"Warning: {path} adds no sample. It needs both pods and their fresh PodMetrics.")
