"""`kscheduler simulate replicas`, `nodes`, `spare` and `resilience`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from scheduler_core.cli import options
from scheduler_core.cli.inputs import (
    read_engine,
    read_running,
    read_view,
    report_gaps,
)
from scheduler_core.cli.options import Format
from scheduler_core.cli.questions import ClusterOptions, conclude, trials_on
from scheduler_core.cli.terminal import refusing_bad_input
from scheduler_core.cluster.target import CURRENT, Target
from scheduler_core.model.errors import InputError
from scheduler_core.model.pod import Pod
from scheduler_core.snapshot import read_documents

if TYPE_CHECKING:
    from scheduler_core.analysis.capacity.trials import Trials

capacity_app = typer.Typer()


@capacity_app.command()
@options.connecting
def replicas(
    workload: Annotated[
        str,
        typer.Argument(metavar="[NAMESPACE/NAME]", help="A workload or a pod.", show_default=False),
    ] = "",
    manifest: Annotated[
        str | None, typer.Option(metavar="FILE", help="Or a file with one workload or pod.")
    ] = None,
    at_least: Annotated[
        int, typer.Option(min=1, max=50_000, metavar="N", help="Exit with 1 unless N fit.")
    ] = 1,
    most: Annotated[
        int, typer.Option(min=1, max=50_000, metavar="N", help="Stop counting at N.")
    ] = 10_000,
    files: options.Files = None,
    target: Target = CURRENT,
    config: options.Config = None,
    output: options.Output = Format.TABLE,
    seed: options.Seed = 0,
) -> None:
    """Count how many more replicas fit without preemption, and say what stops the next."""
    from scheduler_core.analysis.capacity.replicas import (
        ReplicasQuestion,
        count_replicas,
        manifests_from,
    )

    with refusing_bad_input():
        if bool(workload) == bool(manifest):
            raise InputError("give either NAMESPACE/NAME or --manifest")
        manifests = manifests_from(read_documents(manifest), manifest) if manifest else ()
    question = ReplicasQuestion(workload, manifests, at_least, most)
    cluster = ClusterOptions(files, target, config, seed)
    _answer(cluster, lambda trials: count_replicas(trials, question), output, manifest)


@capacity_app.command()
@options.connecting
def nodes(
    shapes: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Shapes and prices to buy from, instead of the pools."),
    ] = None,
    prices: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The pools' prices. Without it, they go by size."),
    ] = None,
    files: options.Files = None,
    target: Target = CURRENT,
    config: options.Config = None,
    output: options.Output = Format.TABLE,
    seed: options.Seed = 0,
) -> None:
    """Find cheap new nodes that place every Pending pod. Exits with 1 if some pod is left."""
    from scheduler_core.analysis.capacity.nodes import plan_nodes
    from scheduler_core.analysis.capacity.offers import NodesQuestion, prices_from, shapes_from

    question = NodesQuestion()
    with refusing_bad_input():
        if shapes and prices:
            raise InputError("give --shapes or --prices, not both: a shape has a price of its own")
        if shapes:
            question = shapes_from(read_documents(shapes), shapes)
        elif prices:
            question = prices_from(read_documents(prices), prices)
    cluster = ClusterOptions(files, target, config, seed)
    _answer(cluster, lambda trials: plan_nodes(trials, question), output, shapes or prices)


@capacity_app.command()
@options.connecting
def spare(
    files: options.Files = None,
    target: Target = CURRENT,
    config: options.Config = None,
    output: options.Output = Format.TABLE,
    seed: options.Seed = 0,
) -> None:
    """Find nodes that could all be emptied together. Exits with 1 if there is none."""
    from scheduler_core.analysis.capacity.spare import find_spare

    _answer(ClusterOptions(files, target, config, seed), find_spare, output, drains=True)


@capacity_app.command()
@options.connecting
def resilience(
    zones_only: Annotated[bool, typer.Option("--zones-only", help="Skip single nodes.")] = False,
    files: options.Files = None,
    target: Target = CURRENT,
    config: options.Config = None,
    output: options.Output = Format.TABLE,
    seed: options.Seed = 0,
) -> None:
    """Try losing each zone and each node. Exits with 1 if any loss strands a pod."""
    from scheduler_core.analysis.capacity.resilience import ResilienceQuestion, assess

    cluster = ClusterOptions(files, target, config, seed)
    _answer(cluster, lambda trials: assess(trials, ResilienceQuestion(zones_only)), output)


def _answer(
    cluster: ClusterOptions,
    ask: Callable[[Trials], Any],
    output: Format,
    file: str | None = None,
    *,
    drains: bool = False,
) -> NoReturn:
    """`file` holds the question, and is named in an error that only the cluster brings out."""
    from scheduler_core.cli.capacity_text import print_result

    with refusing_bad_input():
        view = read_view(cluster.files, cluster.target, read_engine(cluster.config), cluster.seed)
        report_gaps(view.warnings(view.state.objects.of(Pod), "drain" if drains else None))
        running = read_running(view, cluster.files, cluster.target) if drains else {}
        with trials_on(view, running) as trials:
            try:
                result = ask(trials)
            except InputError as error:
                raise error.within(file=file or "") from None
    conclude(result, output, print_result, doubtful=result.doubtful)
