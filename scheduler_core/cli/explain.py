"""`kscheduler explain`."""

import sys
from collections import deque
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from scheduler_core.analysis.autoscale import forecast_of
from scheduler_core.analysis.autoscaler_answers import AutoscalerAnswers
from scheduler_core.analysis.autoscaler_events import autoscaler_events
from scheduler_core.analysis.never_created import never_created
from scheduler_core.analysis.pending import PendingPod, group_pods, pending_report, with_cause
from scheduler_core.analysis.stalls import is_quota_refusal, stall_of, stalled_workloads
from scheduler_core.analysis.view import ClusterView
from scheduler_core.cli import options
from scheduler_core.cli.inputs import read_engine, read_running, read_view, report_gaps
from scheduler_core.cli.options import CommonOptions
from scheduler_core.cli.progress import ProgressReport, progress
from scheduler_core.cli.terminal import (
    NO_PLACE,
    NOT_JUDGED,
    Format,
    as_plain,
    print_version,
    version_field,
    write_list,
    writing_results,
)
from scheduler_core.cluster.target import Target
from scheduler_core.explain import Explainer, Explanation
from scheduler_core.explain.report import to_json
from scheduler_core.framework.not_judged import why_pods_incomplete
from scheduler_core.model.errors import InputError
from scheduler_core.model.text import counted
from scheduler_core.model.workloads import WorkloadKey

if TYPE_CHECKING:
    from scheduler_core.analysis.fixes import FixReport

_MANY_PODS = 50


@options.with_groups
def explain(
    common: CommonOptions,
    pods: Annotated[
        list[str] | None, typer.Argument(metavar="[NAMESPACE/POD]...", help="The pods to explain.")
    ] = None,
    pending: Annotated[bool, typer.Option("--pending", help="Every pod with no node.")] = False,
    node: Annotated[
        list[str] | None,
        typer.Option("--node", metavar="NAME", help="Also say why not this node. Repeatable."),
    ] = None,
    fixes: Annotated[
        bool,
        typer.Option("--fixes", help="Also search for the smallest changes that give a place."),
    ] = False,
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", "-n", help="For pods named without one; limits --pending."),
    ] = None,
    instance_types: options.InstanceTypesFile = None,
) -> None:
    """Say why pods are where they are, or why they are Pending. Each is judged alone."""
    if not pods and not pending:
        raise InputError("name a pod as NAMESPACE/POD, or pass --pending")
    files, target, engine = common.files, common.target, read_engine(common.config)
    named = [name.rpartition("/")[0] for name in pods or ()]
    namespaces = [*filter(None, [namespace, *named])]
    view = read_view(files, target, common.choice, engine, common.seed, namespaces, instance_types)
    running = read_running(view, files, target) if fixes else {}
    explainer = view.explainer()
    home = namespace or ("default" if files else _context_namespace(target))
    keys = [_find(explainer, name, home) for name in pods or ()]
    if pending:
        waiting = explainer.state.waiting.items()
        keys += sorted(key for key, pod in waiting if namespace in (None, pod.namespace))
    keys = list(dict.fromkeys(keys))
    for name in node or ():
        if name not in explainer.state.nodes.row:
            raise InputError(f"there is no node {name}", field="--node")
    if not keys:
        report_gaps(view.warnings(()))

    answers = AutoscalerAnswers(view)
    unplaced, causes = list[str](), list[PendingPod]()
    unseen = why_pods_incomplete(explainer.state, namespace) if pending else []
    unjudged = [{"object": "Pod", "why": why} for why in unseen]
    stalled = stalled_workloads(view, namespace) if pending else []
    refused = pending and any(
        is_quota_refusal(each.cause) and namespace in (None, each.namespace)
        for each in never_created(view)
    )

    def as_json(explanation: Explanation) -> dict[str, Any]:
        pod = explainer.pod(explanation.decision.pod)
        stall, said = stall_of(view, pod), autoscaler_events(view.state, [pod])
        more = {
            "stall": stall and stall.as_json(),
            "forecast": as_plain(answers.explained(explanation)),
            "autoscaler": as_plain([each.as_json() for each in said]),
        }
        return to_json(explanation) | more | fixes_json(pod.key)

    def fixes_json(subject: str | WorkloadKey) -> dict[str, Any]:
        if fixer is None:
            return {}
        search = as_plain(fixer(subject))
        del search["pod"]
        return {"fixes": search.pop("fixes"), "fixSearch": search}

    def explanations(*, printed: bool) -> Iterator[Explanation]:
        for done, key in enumerate(keys):
            report(f"Explained {done:,} of {len(keys):,} pods")
            explanation = explainer.explain(key)
            if explanation.doubt:
                unjudged.append({"object": key.replace("/", "/Pod/"), "why": explanation.doubt})
            elif not explanation.has_place:
                unplaced.append(key)
                report.so_far(f"There is no place for at least {counted(len(unplaced), 'pod')}.")
            if (pod := view.state.waiting.get(key)) and namespace in (None, pod.namespace):
                causes.append(with_cause(view, pod, explanation))
            if printed:
                report.hide()
            yield explanation
        report.hide()

    def summary() -> dict[str, Any]:
        overview = (
            pending_report(view, group_pods(view.state, causes), namespace) if pending else {}
        )
        if pending:
            overview["stalled"] = [each.as_json() | fixes_json(each.key) for each in stalled]
        return {"notJudged": unjudged} | overview | version_field(view.version)

    # A spinner garbles results that reach the screen while it turns, even through a pipe.
    to_screen = sys.stdout.isatty() or len(keys) < _MANY_PODS
    with writing_results(), progress("Explaining", delayed=True) as report:
        fixer = _fixer(view, explainer, target, running, report) if fixes else None
        if common.output is not Format.TABLE:
            decisions = map(as_json, explanations(printed=to_screen))
            write_list("decisions", decisions, common.output, summary)
        else:
            from scheduler_core.cli.explain_text import print_explanations, print_pending

            if pods:
                print_explanations(view, explanations(printed=to_screen), node or [], fixer)
            else:
                # An explanation of 5,000 nodes is large, so only each pod's cause is kept.
                deque(explanations(printed=False), maxlen=0)
                groups = group_pods(view.state, causes)
                print_pending(view, groups, set(unplaced), namespace, node or [], fixer)
            print_version(view.version)
    raise typer.Exit(NO_PLACE if unplaced or stalled or refused else NOT_JUDGED if unjudged else 0)


def _fixer(
    view: ClusterView,
    explainer: Explainer,
    target: Target,
    running: dict[str, bool],
    report: ProgressReport,
) -> Callable[[str | WorkloadKey], "FixReport"]:
    from scheduler_core.analysis.context import AnalysisContext
    from scheduler_core.analysis.fixes import find_workload_fixes
    from scheduler_core.rebalance.room_fix import find_all_fixes

    given = explainer.state, explainer.engine, explainer.now, explainer.seed, running
    # No share is shown: a search mostly ends long before its limit of work.
    alive = report.counting("Looking for fixes")
    context = AnalysisContext(*given, progress=alive, so_far=report.so_far)

    def fix(subject: str | WorkloadKey) -> "FixReport":
        # A command that is copied must reach the cluster that was read.
        if isinstance(subject, WorkloadKey):
            found = find_workload_fixes(subject, context, target.flags)
        else:
            pod = explainer.pod(subject)
            known = forecast_of(view) if pod.awaits_node else None
            found = find_all_fixes(pod, context, target.flags, known)
        report.hide()
        return found

    return fix


def _find(explainer: Explainer, name: str, namespace: str) -> str:
    # `kubectl get -o name` prints pod/NAME.
    kind, _, bare = name.partition("/")
    if kind in ("pod", "pods", "po") and bare and not explainer.knows(name):
        name = bare
    return explainer.pod(name if "/" in name else f"{namespace}/{name}").key


def _context_namespace(target: Target) -> str:
    from scheduler_core.cluster.connection import default_namespace

    return default_namespace(target)
