"""`kscheduler rebalance`."""

from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from scheduler_core.analysis.view import ClusterView
from scheduler_core.cli import options
from scheduler_core.cli.inputs import read_engine, read_running, read_view, report_gaps
from scheduler_core.cli.options import TableFormat
from scheduler_core.cli.progress import PODS_TRIED, progress
from scheduler_core.cli.terminal import (
    NO_PLACE,
    Format,
    as_plain,
    print_version,
    version_field,
    warn,
    write_csv,
    write_document,
    writing_results,
)
from scheduler_core.cluster.target import Target
from scheduler_core.framework.clock import wall_clock
from scheduler_core.model.control_plane import ControlPlane
from scheduler_core.model.errors import InputError
from scheduler_core.model.pod import Pod
from scheduler_core.versions.kubernetes import KubernetesVersion

if TYPE_CHECKING:
    from scheduler_core.live.evict import Summary
    from scheduler_core.rebalance.plan import Plan
    from scheduler_core.rebalance.policy import Policy


def _applying(name: str, text: str, **more: Any) -> object:
    return typer.Option(name, help=text, rich_help_panel="Applying", **more)


def _seconds(name: str, text: str, default: int) -> object:
    return _applying(name, text, metavar="N", show_default=str(default))


@options.with_groups
def rebalance(
    target: Target,
    choice: ControlPlane,
    policy_file: Annotated[
        str | None,
        typer.Option("--policy", metavar="FILE", help="A DeschedulerPolicy, or its ConfigMap."),
    ] = None,
    preset: Annotated[
        str | None,
        typer.Option("--preset", metavar="NAME", help="Or even-load, pack or repair-spread."),
    ] = None,
    leave_out: Annotated[
        list[str] | None,
        typer.Option("--leave-out", metavar="NAMESPACE/POD", help="Do not evict it. Repeatable."),
    ] = None,
    apply: Annotated[bool, _applying("--apply", "Evict the pods, one at a time.")] = False,
    pause: Annotated[float | None, _seconds("--pause-seconds", "Between moves.", 10)] = None,
    pending: Annotated[
        float | None, _seconds("--pending-seconds", "For a replacement to get a node.", 60)
    ] = None,
    ready: Annotated[float | None, _seconds("--ready-seconds", "For it to be Ready.", 300)] = None,
    lock_namespace: options.LockNamespace = None,
    files: options.Files = None,
    config: options.Config = None,
    output: options.TableOutput = TableFormat.TABLE,
    seed: options.Seed = 0,
) -> None:
    """Plan evictions by a descheduler policy, with where each pod would land.

    Changes nothing without --apply, which exits with 1 if it stops before the plan's end.
    """
    if apply and files:
        raise InputError("-f reads a dump, and --apply needs a cluster: leave one out")
    policy, engine = _policy(policy_file, preset), read_engine(config)
    if apply:
        from scheduler_core.cli.evict import apply_on_terminal
        from scheduler_core.cluster.lease import DEFAULT_NAMESPACE
        from scheduler_core.live.evict import Pace

        given = {"pause_seconds": pause, "pending_seconds": pending, "ready_seconds": ready}
        pace = Pace(**{name: value for name, value in given.items() if value is not None})
    view = read_view(files, target, choice, engine, seed)
    running = read_running(view, files, target, lock_namespace)
    try:
        plan = _plan(policy, view, leave_out or [], running, live=not files)
    except InputError as error:
        raise error.within(file="" if error.field == "--leave-out" else policy_file or "") from None
    if output is TableFormat.TABLE:
        from scheduler_core.cli.rebalance_text import print_plan

        with writing_results():
            print_plan(plan)
            print_version(view.version)
    summary = None
    if apply:
        lease = lock_namespace or DEFAULT_NAMESPACE
        summary = apply_on_terminal(
            plan, policy, view.engine, target, pace, lease_namespace=lease, choice=choice
        )
    with writing_results():
        _write(plan, summary, view.version, output)
    raise typer.Exit(NO_PLACE if summary and not summary.finished else 0)


def _policy(file: str | None, preset: str | None) -> "Policy":
    from scheduler_core.rebalance.policy import policy_from, read_policy
    from scheduler_core.rebalance.presets import PRESETS

    if file and not preset:
        return read_policy(file)
    if preset in PRESETS and not file:
        return policy_from(PRESETS[preset].document)
    raise InputError(f"give either --policy FILE, or --preset with one of {', '.join(PRESETS)}")


def _plan(
    policy: "Policy",
    view: ClusterView,
    left_out: list[str],
    running: dict[str, bool],
    *,
    live: bool,
) -> "Plan":
    from scheduler_core.analysis.context import AnalysisContext
    from scheduler_core.rebalance.planner import make_plan

    with progress("Selecting pods") as report:
        for key in left_out:
            if key not in view.state.objects.of(Pod):
                raise InputError(f"there is no pod {key}: write NAMESPACE/POD", field="--leave-out")
        context = AnalysisContext(
            view.state,
            view.engine,
            wall_clock() if live else view.now,
            seed=view.seed,
            running=running,
            progress=report.counting(PODS_TRIED),
            so_far=report.so_far,
        )
        plan = make_plan(policy, context, set(left_out))
    pods = {entry.pod for entry in plan.candidates}
    report_gaps(view.warnings(pods, "move" if plan.evictions else None))
    return plan


def _write(
    plan: "Plan", summary: "Summary | None", version: KubernetesVersion, output: TableFormat
) -> None:
    from scheduler_core.rebalance.wording import table_of

    if output is TableFormat.CSV:
        write_csv(table_of(plan))
        print_version(version, err=True)
    elif output is not TableFormat.TABLE:
        document = as_plain(plan) | {"applied": msgspec.to_builtins(summary)}
        write_document(document | version_field(version), Format(output))
    if summary:
        warn(summary.verdict)
