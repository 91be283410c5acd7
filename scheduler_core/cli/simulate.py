"""`kscheduler simulate`."""

import time
from typing import Annotated, Any

import typer

from scheduler_core.cli import options
from scheduler_core.cli.inputs import read_engine, read_snapshot, report_gaps, report_skipped
from scheduler_core.cli.options import Format
from scheduler_core.cli.terminal import (
    NO_PLACE,
    progress,
    refusing_bad_input,
    warn,
    write_document,
    writing_results,
)
from scheduler_core.explain.explainer import time_of
from scheduler_core.model.text import counted, listed
from scheduler_core.simulate import Simulation
from scheduler_core.simulate import simulate as run_simulation
from scheduler_core.snapshot import gaps
from scheduler_core.state import ClusterState

ROWS_SHOWN = 50

simulate_app = typer.Typer()


@simulate_app.callback(invoke_without_command=True)
def simulate(
    command: typer.Context,
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", "-n", help="Report only this namespace. All are scheduled."),
    ] = None,
    files: options.Files = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
    config: options.Config = None,
    output: options.Output = Format.TABLE,
    seed: options.Seed = 0,
) -> None:
    """Schedule the pending pods on a copy of the cluster, in queue order. Changes nothing."""
    if command.invoked_subcommand:
        return
    started = time.perf_counter()
    with refusing_bad_input():
        engine = read_engine(config)
        snapshot = read_snapshot(files, kubeconfig, context)
    report_skipped(snapshot)
    for warning in engine.warnings:
        warn(f"Warning: {warning}")
    with progress("Indexing the cluster"):
        state = ClusterState(snapshot.objects)
    report_gaps(gaps(snapshot), state.waiting)
    loaded = time.perf_counter()
    with progress("Scheduling") as report:
        simulation = run_simulation(
            state,
            engine,
            time_of(snapshot),
            seed=seed,
            progress=lambda done, total: report(f"Tried {done:,} of {total:,} pods"),
        )
    document = _document(simulation, f"{namespace}/" if namespace else "")
    document["timing"] = {
        "loadSeconds": round(loaded - started, 4),
        "scheduleSeconds": round(time.perf_counter() - loaded, 4),
        "decisions": len(simulation.traces),
    }
    with writing_results():
        if output is Format.TABLE:
            _print(document, namespace)
        else:
            write_document(document, output)
    raise typer.Exit(NO_PLACE if document["unschedulable"] else 0)


def _document(simulation: Simulation, prefix: str) -> dict[str, Any]:
    return {
        "placements": [
            {"pod": pod, "from": None, "to": node}
            for pod, node in simulation.placements.items()
            if pod.startswith(prefix)
        ],
        "unschedulable": [
            {"pod": pod, "message": message}
            for pod, message in simulation.unschedulable.items()
            if pod.startswith(prefix)
        ],
        "preempted": [
            {"pod": eviction.pod, "from": eviction.node, "by": eviction.preemptor}
            for eviction in simulation.evictions
            if eviction.pod.startswith(prefix) or eviction.preemptor.startswith(prefix)
        ],
    }


def _print(document: dict[str, Any], namespace: str | None) -> None:
    from scheduler_core.cli.page import Page

    page = Page()
    page.line(_verdict(document, namespace), "bold")
    alike: dict[str, list[str]] = {}
    for entry in document["unschedulable"]:
        alike.setdefault(entry["message"], []).append(entry["pod"])
    for message, pods in list(alike.items())[:ROWS_SHOWN]:
        page.heading(f"No place for {listed(pods)}")
        page.line(message, indent=2)
    if more := sum(map(len, list(alike.values())[ROWS_SHOWN:])):
        page.heading(f"No place for {counted(more, 'more pod')}: see -o json")
    for key, title, columns in (
        ("preempted", "Preempted", {"Pod": "pod", "From": "from", "By": "by"}),
        ("placements", "Placed, in this order", {"Pod": "pod", "Node": "to"}),
    ):
        if entries := document[key]:
            page.heading(title)
            rows = [[entry[field] for field in columns.values()] for entry in entries[:ROWS_SHOWN]]
            page.table(list(columns), rows)
            if (more := len(entries) - ROWS_SHOWN) > 0:
                page.line(f"and {more:,} more: see -o json", "dim", indent=2)


def _verdict(document: dict[str, Any], namespace: str | None) -> str:
    placed, stuck = len(document["placements"]), len(document["unschedulable"])
    if not placed + stuck:
        return f"No pod {f'in {namespace} ' if namespace else ''}is waiting for a node."
    text = f"{placed:,} of {counted(placed + stuck, 'pending pod')} would be placed"
    if preempted := len(document["preempted"]):
        text += f", and {counted(preempted, 'pod')} preempted"
    return f"{text}; {stuck:,} would stay Pending." if stuck else f"{text}."
