"""`kscheduler simulate autoscale`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scheduler_core.cli import options
from scheduler_core.cli.inputs import read_engine, read_view, report_gaps
from scheduler_core.cli.options import CommonOptions
from scheduler_core.cli.terminal import print_and_exit, progress
from scheduler_core.model.text import listed, money

if TYPE_CHECKING:
    from scheduler_core.analysis.autoscale import Forecast

_MAX_ROWS = 30


@options.with_groups
def autoscale(common: CommonOptions, instance_types: options.InstanceTypesFile = None) -> None:
    """Say which nodes the autoscaler will launch for the Pending pods, and why it refuses others.

    Exits with 1 if a pod gets no node, and with 3 if that turns on something that is not known.
    """
    from scheduler_core.analysis.autoscale import forecast
    from scheduler_core.analysis.context import AnalysisContext

    engine, seed = read_engine(common.config), common.seed
    view = read_view(common.files, common.target, common.choice, engine, seed, (), instance_types)
    report_gaps(view.warnings(view.state.waiting))
    with progress("Simulating"):
        result = forecast(AnalysisContext(view.state, view.engine, view.now, seed))
    print_and_exit(result, view.version, common.output, _print, doubtful=result.doubtful)


def _print(result: Forecast) -> None:
    from scheduler_core.cli.layout import TerminalPage

    page = TerminalPage()
    page.line(result.verdict, "bold")
    alike: dict[str, list[str]] = {}
    for pod in result.pods:
        if pod.outcome not in ("fits", "launch", "incoming"):
            alike.setdefault(pod.why, []).append(pod.pod)
    rows: list[tuple[object, ...]] = [(listed(pods, 2), why) for why, pods in alike.items()]
    page.titled_table("Pods that get no node", ("Pods", "Why"), rows, most=_MAX_ROWS)
    rows = [
        (n.name, n.pool, n.instance_type, n.stuck or n.stage, listed(n.pods, 2))
        for n in result.incoming
    ]
    page.titled_table(
        "On their way", ("Node", "Pool", "Type", "State", "For"), rows, most=_MAX_ROWS
    )
    header = "Pool", "Type", "Zone", "Capacity", "Price", "For"
    for title, nodes in (("Launches", result.launches), ("Later launches", result.later)):
        rows = [
            (
                n.pool,
                n.instance_type,
                n.zone,
                n.capacity_type,
                "" if n.price is None else money(n.price),
                listed(n.pods, 2),
            )
            for n in nodes
        ]
        page.titled_table(title, header, rows, numbers={4}, most=_MAX_ROWS)
    if result.notes:
        page.line()
    for note in result.notes:
        page.line(f"Note: {note}", "dim")
