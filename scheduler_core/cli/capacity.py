"""`kscheduler simulate replicas`, `nodes`, `spare` and `resilience`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from scheduler_core.analysis.view import ClusterView
from scheduler_core.cli import options
from scheduler_core.cli.inputs import read_engine, read_running, read_view, report_gaps
from scheduler_core.cli.options import CommonOptions
from scheduler_core.cli.progress import progress
from scheduler_core.cli.terminal import print_and_exit
from scheduler_core.cli.what_if_options import WhatIfOptions
from scheduler_core.model.errors import InputError, located
from scheduler_core.model.pod import Pod
from scheduler_core.snapshot import read_documents

if TYPE_CHECKING:
    from scheduler_core.analysis.capacity.node_plan import NodePlan
    from scheduler_core.analysis.capacity.trials import Trials
    from scheduler_core.simulate.scenario import Scenario

IgnoreZones = Annotated[
    bool,
    typer.Option("--ignore-zones", help="Also free nodes that are needed only if a zone is lost."),
]


@options.with_groups
def replicas(
    common: CommonOptions,
    what_if: WhatIfOptions,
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
) -> None:
    """Count how many more replicas fit without preemption, and say what stops the next."""
    from scheduler_core.analysis.capacity.replicas import (
        ReplicasQuestion,
        count_replicas,
        manifests_from,
    )

    if bool(workload) == bool(manifest):
        raise InputError("give either NAMESPACE/NAME or --manifest")
    namespace = what_if.namespace or ""
    manifests = manifests_from(read_documents(manifest), manifest, namespace) if manifest else ()
    if namespace and workload and "/" not in workload:
        workload = f"{namespace}/{workload}"
    question = ReplicasQuestion(workload, manifests, at_least, most)
    _run(common, what_if, lambda trials: count_replicas(trials, question), manifest)


@options.with_groups
def nodes(
    common: CommonOptions,
    what_if: WhatIfOptions,
    shapes: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Shapes and prices to buy from, instead of the pools."),
    ] = None,
    prices: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The pools' prices, instead of the instance types'."),
    ] = None,
    node_claims: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save the plan as NodeClaims, for Karpenter to launch."),
    ] = None,
) -> None:
    """Find cheap new nodes for the Pending pods, or for a change. Exits with 1 if none will do."""
    from scheduler_core.analysis.capacity.nodes import plan_nodes
    from scheduler_core.analysis.capacity.offers import NodesQuestion, prices_from, shapes_from
    from scheduler_core.cli.node_plan_text import save_node_claims

    question = NodesQuestion()
    if shapes and prices:
        raise InputError("give --shapes or --prices, not both: a shape has a price of its own")
    if shapes:
        question = shapes_from(read_documents(shapes), shapes)
    elif prices:
        question = prices_from(read_documents(prices), prices)

    def ask(trials: Trials) -> NodePlan:
        plan = plan_nodes(trials, question)
        return save_node_claims(plan, node_claims) if node_claims else plan

    _run(common, what_if, ask, shapes or prices)


@options.with_groups
def spare(
    common: CommonOptions,
    what_if: WhatIfOptions,
    ignore_zones: IgnoreZones = False,
    prices: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The pools' prices, to free the costly first."),
    ] = None,
) -> None:
    """Find nodes that could all be emptied together. Exits with 1 if there is none."""
    from scheduler_core.analysis.capacity.offers import prices_from
    from scheduler_core.analysis.capacity.spare import SpareQuestion, find_spare

    listed = prices_from(read_documents(prices), prices).prices if prices else {}
    question = SpareQuestion(ignore_zones, listed)
    _run(common, what_if, lambda trials: find_spare(trials, question), prices, drains=True)


@options.with_groups
def resilience(
    common: CommonOptions,
    what_if: WhatIfOptions,
    zones_only: Annotated[bool, typer.Option("--zones-only", help="Skip single nodes.")] = False,
) -> None:
    """Try losing each zone and each node. Exits with 1 if any loss strands a pod."""
    from scheduler_core.analysis.capacity.resilience import ResilienceQuestion, assess

    _run(common, what_if, lambda trials: assess(trials, ResilienceQuestion(zones_only)))


def _run(
    common: CommonOptions,
    what_if: WhatIfOptions,
    ask: Callable[[Trials], Any],
    file: str | None = None,
    drains: bool = False,
) -> NoReturn:
    """`file` holds the question, and is named in an error that only the cluster brings out."""
    from scheduler_core.cli.capacity_text import print_result

    builder = what_if.builder(common.files)
    engine, drains = read_engine(common.config), drains or builder.scenario.drains
    types = what_if.instance_types
    view = read_view(common.files, common.target, common.choice, engine, common.seed, (), types)
    view.use_engine(builder.engine(view.engine))
    pods, scaling = view.state.objects.of(Pod), not builder.scenario.no_autoscaling
    report_gaps(view.warnings(pods, "drain" if drains else None, scaling=scaling))
    running = read_running(view, common.files, common.target) if drains else {}
    with located(file=file or ""), builder.locating_errors():
        result = run_trials(view, ask, running, builder.scenario)
    print_and_exit(result, view.version, common.output, print_result, doubtful=result.doubtful)


def run_trials(
    view: ClusterView, ask: Callable[[Trials], Any], running: dict[str, bool], scenario: Scenario
) -> Any:
    """Runs the simulations that answer a question, and shows how far they are."""
    from scheduler_core.analysis.capacity.trials import Trials

    with progress("Simulating") as report:
        counting = report.counting("Simulating: {share:.0%}")
        given = view.state, view.engine, view.now, view.seed, running
        return ask(Trials(*given, progress=counting, so_far=report.so_far, scenario=scenario))
