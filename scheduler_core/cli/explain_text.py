"""Explanations, fixes and the list of Pending pods, as text for a terminal."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from string import ascii_uppercase
from typing import TYPE_CHECKING

from scheduler_core.analysis.autoscaler_answers import AutoscalerAnswers
from scheduler_core.analysis.autoscaler_events import autoscaler_events
from scheduler_core.analysis.never_created import never_created
from scheduler_core.analysis.pending import PendingGroup, not_started
from scheduler_core.analysis.stalls import stall_of, stalled_workloads
from scheduler_core.analysis.view import ClusterView
from scheduler_core.cli.autoscale_text import (
    print_answer,
    print_events,
    print_listed_answer,
    print_pools,
)
from scheduler_core.cli.layout import TerminalPage
from scheduler_core.explain import Explanation
from scheduler_core.explain.context import BASES
from scheduler_core.framework.not_judged import why_pods_incomplete
from scheduler_core.framework.results import Preemption
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import counted, listed
from scheduler_core.model.workloads import WorkloadKey

Fixer = Callable[[str | WorkloadKey], "FixReport"]
"""Searches for the fixes of the pod with this key, or of a stalled workload."""

BEST_NODES = 3
GROUPS = 8
NODES_PER_GROUP = 2
CANDIDATES = 5

_CELL_GAP = 3
_MAX_COMMAND_LENGTH = 20_000
_MAX_WORKLOADS = 30
_MAX_NOT_STARTED = 10
# These notes are about the input, so once is enough.
_GENERAL_NOTES = ("missing", "version", "config")


if TYPE_CHECKING:
    from scheduler_core.analysis.fixes import FixReport


def print_explanations(
    view: ClusterView,
    explanations: Iterable[Explanation],
    nodes: Sequence[str],
    fixer: Fixer | None,
) -> None:
    page, answers = TerminalPage(), AutoscalerAnswers(view)
    for index, explanation in enumerate(explanations):
        if index:
            page.line()
            page.line("─" * 40, "dim")
        print_explanation(page, view, answers, explanation, nodes, fixer)


def print_explanation(
    page: TerminalPage,
    view: ClusterView,
    answers: AutoscalerAnswers,
    explanation: Explanation,
    nodes: Sequence[str],
    fixer: Fixer | None,
) -> None:
    pod = view.state.objects.of(Pod)[explanation.decision.pod]
    page.line(explanation.verdict, "bold")
    if answer := answers.explained(explanation):
        print_answer(page, answer)
    _stall(page, view, pod)
    _decision(page, explanation, nodes)
    if answer and answer.pools:
        page.heading("Why each pool launches no node")
        print_pools(page, answer)
    if said := autoscaler_events(view.state, [pod]):
        page.heading("What the autoscaler says")
        print_events(page, said)
    if fixer:
        page.heading("Proven fixes")
        print_fixes(page, fixer(pod.key))


def _stall(page: TerminalPage, view: ClusterView, pod: Pod) -> None:
    if stall := stall_of(view, pod):
        page.line(stall.sentence, "red", indent=2)


def print_fixes(page: TerminalPage, findings: "FixReport") -> None:
    for slip in findings.slips:
        page.line(f"Likely slip: {slip}", "yellow", 2)
    if not findings.fixes:
        page.line(findings.verdict, indent=2)
    for number, fix in enumerate(findings.fixes, 1):
        page.line(f"{number}. {fix.title}", "bold", 2)
        evicting = f", by preempting {counted(len(fix.victims), 'pod')}" if fix.victims else ""
        result = (
            "That ends the stall" if fix.ends_stall else f"The pod then goes to {fix.destination}"
        )
        page.line(f"{result}{evicting}.", "green", 5)
        for effect in fix.side_effects:
            page.line(effect, "dim", 5)
        for command in fix.commands:
            if len(command) > _MAX_COMMAND_LENGTH:
                page.line(f"The command has {len(command):,} characters: see -o json.", "yellow", 5)
            else:
                page.unbroken(command, "cyan", 5)
    for note in findings.notes:
        page.line(f"Note: {note}", "yellow", 2)


def _decision(page: TerminalPage, explanation: Explanation, nodes: Sequence[str]) -> None:
    decision, context = explanation.decision, explanation.context
    if context.bound_to and not context.static:
        page.line(f"{context.basis.capitalize()}: {BASES[context.basis]}", "dim", indent=2)
    for report in decision.reports:
        page.line(f"{report.title}: {report.text}", indent=2)
    for note in context.notes:
        print_note(page, note.text, note.command)
    for node in nodes:
        _one_node(page, explanation, node)
    if context.static:
        return
    if decision.nodes and not decision.failed:
        page.heading("Filters")
        steps = [
            f"{stage.plugin} −{stage.removed:,}" for stage in explanation.funnel if stage.removed
        ]
        fitting = f"{(fit := int(decision.feasible.sum())):,} {'fits' if fit == 1 else 'fit'}"
        page.line(" → ".join([counted(len(decision.nodes), "node"), *steps, fitting]), indent=2)
    if decision.scores:
        _scores(page, explanation)
    if decision.preemption:
        _preemption(page, decision.preemption)
    if explanation.groups and not decision.failed:
        _rejections(page, explanation)
    if calls := [step for step in decision.steps if step.plugin.startswith("Extender ")]:
        page.heading("Extenders")
        for step in calls:
            page.line(f"{step.plugin}, at {step.point}: {step.result}", indent=2)
    if decision.message and not (context.bound_to or decision.doubt):
        page.heading("In kube-scheduler's words")
        page.line(decision.message, indent=2)
    if context.scheduler_message not in ("", decision.message):
        page.heading("What the cluster's scheduler last reported")
        page.line(context.scheduler_message, indent=2)


def print_note(page: TerminalPage, text: str, command: str) -> None:
    page.line(f"Note: {text}", "yellow", indent=2)
    if command:
        page.unbroken(command, "cyan", indent=4)


def _one_node(page: TerminalPage, explanation: Explanation, node: str) -> None:
    page.heading(explanation.why_not(node))
    if explanation.context.static:
        return
    report = explanation.report(explanation.row[node])
    for blocker in report.blockers:
        page.line(f"{blocker.plugin}: {blocker.detail}", indent=2)
    for part in report.parts:
        page.line(f"{part.plugin} {part.points}: {part.inputs}", indent=2)


def _scores(page: TerminalPage, explanation: Explanation) -> None:
    best, columns = explanation.best(BEST_NODES), explanation.decision.scores
    page.heading("Scores of the best nodes")
    rows: list[list[object]] = [
        [f"{column.plugin} ×{column.weight}", *(node.parts[index].points for node in best)]
        for index, column in enumerate(columns)
    ]
    rows += [["Total", *(node.total for node in best)], ["Rank", *(node.rank for node in best)]]
    titles = [node.name for node in best]
    widths = [max(len(str(row[0])) for row in rows), *map(len, titles)]
    if sum(width + _CELL_GAP for width in widths) > page.width:
        # Cloud nodes have long names that differ only at the end, and folded ones are unreadable.
        titles = list(ascii_uppercase[: len(best)])
        for letter, node in zip(titles, best, strict=True):
            page.line(f"{letter}: {node.name}", indent=2)
    page.table(["Plugin", *titles], rows, numbers=range(1, len(best) + 1))
    real = explanation.context.bound_to
    shown = next((node for node in best if node.name == real), best[0])
    page.heading(f"Behind the scores of {shown.name}")
    for part in shown.parts:
        page.line(f"{part.plugin}: {part.inputs}", indent=2)


def _preemption(page: TerminalPage, preemption: Preemption) -> None:
    page.heading(f"Preemption chooses {preemption.chosen.node}: {preemption.rule}")
    rows = [
        [
            candidate.node,
            listed(f"{victim.pod} (priority {victim.priority})" for victim in candidate.victims),
            candidate.violations,
            candidate.lost_on or "chosen",
        ]
        for candidate in preemption.candidates[:CANDIDATES]
    ]
    page.table(["Node", "Victims", "Budgets violated", "Lost on"], rows, numbers=[2])
    if (more := len(preemption.candidates) - CANDIDATES) > 0:
        page.line(f"and {counted(more, 'more candidate')}", "dim", indent=2)


def _rejections(page: TerminalPage, explanation: Explanation) -> None:
    page.heading("Rejected nodes, by blocker")
    for group in explanation.groups[:GROUPS]:
        page.line(f"{counted(len(group.rows), 'node')}: {group.caption} [{group.plugin}]", indent=2)
        for row in group.rows[:NODES_PER_GROUP]:
            if detail := explanation.detail(group, row):
                page.line(f"{explanation.decision.nodes[row]}: {detail}", "dim", indent=4)
    if (more := len(explanation.groups) - GROUPS) > 0:
        page.line(f"and {counted(more, 'more blocker')}: see -o json, or ask with --node", "dim", 2)


def print_pending(
    view: ClusterView,
    groups: list[PendingGroup],
    unplaced: Collection[str],
    namespace: str | None,
    nodes: Sequence[str],
    fixer: Fixer | None,
) -> None:
    """`unplaced` has the keys of the groups' pods that have no place."""
    page, unseen = TerminalPage(), why_pods_incomplete(view.state, namespace)
    count, answers = sum(len(group.pods) for group in groups), AutoscalerAnswers(view)
    unjudged = sum(len(group.pods) for group in groups if group.outcome == "not judged")
    if count == 1:
        print_explanation(page, view, answers, view.explain(groups[0].pods[0]), nodes, fixer)
    elif count:
        tallies = {
            f"{len(unplaced):,} {'has' if len(unplaced) == 1 else 'have'} no place": len(unplaced),
            f"{unjudged:,} cannot be judged": unjudged,
        }
        tally = " and ".join(text for text, number in tallies.items() if number)
        page.line(
            f"{count:,} pods are waiting for a node, and "
            f"{tally or 'each has a place, judged alone'}.",
            "bold",
        )
        shared = (each for g in groups for each in answers.of_alike(g.pods, g.outcome))
        if coming := sum(len(pods) for answer, pods in shared if answer.is_coming):
            page.line(f"A new node is coming for {coming:,} of them.", "bold")
        fitting = (pod for group in groups if group.outcome == "fits" for pod in group.pods)
        if left := answers.refused_among(fitting):
            page.line(
                f"Those that fit alone do not all fit together, and no pool will launch a node for "
                f"{left:,} of them. `kscheduler simulate autoscale` says why.",
                "red",
            )
        # Pods without a controller need not be alike, so each has its own fixes.
        apart = [replace(g, pods=[pod]) for g in groups if not g.name for pod in g.pods]
        entries = [*(group for group in groups if group.name), *apart]
        entries.sort(key=lambda group: group.pods[0].key)
        entries.sort(key=lambda g: g.pods[0].key not in unplaced and g.outcome != "not judged")
        _groups(page, view, answers, entries[:_MAX_WORKLOADS], nodes, fixer)
        page.line()
        if more := sum(len(group.pods) for group in entries[_MAX_WORKLOADS:]):
            page.line(f"And {counted(more, 'more pod')}: narrow it with -n, or see -o json.")
        page.line("Name a pod to see all its blockers and scores.", "dim")
    elif not unseen:
        page.line(f"No pod {f'in {namespace} ' if namespace else ''}is waiting for a node.", "bold")
    if unseen:
        page.line(f"{'More pods' if count else 'Pods'} may be waiting: {unseen[0]}.", "bold")
    _never_created(page, view, namespace, fixer)
    _not_started(page, view, namespace)


def _groups(
    page: TerminalPage,
    view: ClusterView,
    answers: AutoscalerAnswers,
    groups: list[PendingGroup],
    nodes: Sequence[str],
    fixer: Fixer | None,
) -> None:
    shown = set()
    for group in groups:
        explanation = view.explain(group.pods[0])
        page.heading(explanation.verdict)
        shared = answers.of_alike(group.pods, group.outcome)
        for answer, pods in shared:
            share = f"For {len(pods):,} of them: " * (len(pods) < len(group.pods))
            print_listed_answer(page, answer, share)
        _stall(page, view, group.pods[0])
        if others := [pod.name for pod in group.pods[1:]]:
            page.line(f"Waiting for the same reason: {listed(others, 2)}.", "dim", indent=2)
        if explanation.doubt and explanation.context.scheduler_message:
            page.line(f"Its scheduler said: {explanation.context.scheduler_message}", indent=2)
        answered = explanation.decision.node or explanation.doubt
        for obstacle in () if answered else explanation.obstacles[:NODES_PER_GROUP]:
            if detail := explanation.detail(obstacle, obstacle.rows[0]):
                page.line(f"{explanation.decision.nodes[obstacle.rows[0]]}: {detail}", indent=2)
        print_events(page, autoscaler_events(view.state, group.pods))
        for node in nodes:
            page.line(explanation.why_not(node), indent=2)
        for note in explanation.context.notes:
            if note not in shown:
                print_note(page, note.text, note.command)
            if note.kind in _GENERAL_NOTES:
                shown.add(note)
        # A pool may launch nodes for some of the pods, and the others need the fix.
        needy = next((pods for answer, pods in shared if not answer.is_coming), group.pods)
        if fixer and ((findings := fixer(needy[0].key)).needed or findings.slips):
            print_fixes(page, findings)
        elif fixer and shared:
            page.line("No fix is needed.", indent=2)


def _never_created(
    page: TerminalPage, view: ClusterView, namespace: str | None, fixer: Fixer | None
) -> None:
    stalled = {each.key: each for each in stalled_workloads(view, namespace) if not each.pending}
    refused = {
        each.key: each for each in never_created(view) if namespace in (None, each.namespace)
    }
    if not (keys := [*refused, *(key for key in stalled if key not in refused)]):
        return
    whose = "its" if len(keys) == 1 else "their"
    page.heading(f"{counted(len(keys), 'workload')} cannot create {whose} pods")
    for key in keys[:_MAX_WORKLOADS]:
        each, stall = refused.get(key), stalled.get(key)
        if stall and (stall.rolling or each is None):
            page.line(stall.sentence, indent=2)
        elif each:
            missing = counted(each.missing, "pod") if each.missing else "pods"
            page.line(f"{key} lacks {missing}: {each.cause}", indent=2)
        if stall and fixer:
            print_fixes(page, fixer(key))
    if len(keys) > _MAX_WORKLOADS:
        page.line(f"and {len(keys) - _MAX_WORKLOADS:,} more", "dim", indent=2)


def _not_started(page: TerminalPage, view: ClusterView, namespace: str | None) -> None:
    groups = (group for group in not_started(view) if namespace in (None, group.namespace))
    stuck = sorted((pod.key, pod.spec.node_name, g.cause) for g in groups for pod in g.pods)
    if stuck:
        page.heading(f"Not a scheduling problem: {counted(len(stuck), 'Pending pod')} with a node")
        for key, node, trouble in stuck[:_MAX_NOT_STARTED]:
            page.line(f"{key} on {node}: {trouble}", indent=2)
        if len(stuck) > _MAX_NOT_STARTED:
            page.line(f"and {len(stuck) - _MAX_NOT_STARTED:,} more", "dim", indent=2)
