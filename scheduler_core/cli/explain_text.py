"""Explanations as a person reads them in a terminal."""

from collections.abc import Callable, Iterable, Sequence
from string import ascii_uppercase
from typing import TYPE_CHECKING, NamedTuple

from scheduler_core.cli.page import Page
from scheduler_core.explain import Explainer, Explanation
from scheduler_core.explain.context import BASES
from scheduler_core.explain.startup import startup_trouble
from scheduler_core.framework.not_judged import why_pods_incomplete
from scheduler_core.framework.results import Preemption
from scheduler_core.model.text import counted, listed
from scheduler_core.model.workloads import workload_of

if TYPE_CHECKING:
    from scheduler_core.analysis.fixes import FixReport

_MAX_COMMAND_LENGTH = 20_000


def print_fixes(page: Page, findings: "FixReport") -> None:
    for slip in findings.slips:
        page.line(f"Likely slip: {slip}", "yellow", 2)
    if not findings.fixes:
        page.line(findings.verdict, indent=2)
    for number, fix in enumerate(findings.fixes, 1):
        page.line(f"{number}. {fix.title}", "bold", 2)
        evicting = f", by preempting {counted(len(fix.victims), 'pod')}" if fix.victims else ""
        page.line(f"The pod then goes to {fix.node}{evicting}.", "green", 5)
        for effect in fix.side_effects:
            page.line(effect, "dim", 5)
        for command in fix.commands:
            if len(command) > _MAX_COMMAND_LENGTH:
                page.line(f"The command has {len(command):,} characters: see -o json.", "yellow", 5)
            else:
                page.unbroken(command, "cyan", 5)
    for note in findings.notes:
        page.line(f"Note: {note}", "yellow", 2)


Fixer = Callable[[str], "FixReport"]
"""Searches for the fixes of the pod with this key."""

BEST_NODES = 3
GROUPS = 8
NODES_PER_GROUP = 2
CANDIDATES = 5
STUCK_PODS = 10
WORKLOADS = 30

_CELL_GAP = 3
# These notes are about the input, so once is enough.
_GENERAL_NOTES = ("missing", "version", "config")


class _Alike(NamedTuple):
    first: Explanation
    names: list[str]


def print_explanations(
    explanations: Iterable[Explanation], nodes: Sequence[str], fixer: Fixer | None = None
) -> None:
    page = Page()
    for index, explanation in enumerate(explanations):
        if index:
            page.line()
            page.line("─" * 40, "dim")
        _explanation(page, explanation, nodes)
        _fixes(page, explanation, fixer)


def print_pending(
    explainer: Explainer,
    explanations: Iterable[Explanation],
    namespace: str | None,
    nodes: Sequence[str],
    fixer: Fixer | None = None,
) -> None:
    """One entry for all the pods of a workload that wait for the same reason."""
    groups: dict[tuple[str, ...], _Alike] = {}
    room = {True: WORKLOADS, False: WORKLOADS}
    count = homeless = unjudged = 0
    for explanation in explanations:
        pod, has_place = explainer.pod(explanation.decision.pod), explanation.has_place
        key = (pod.namespace, *workload_of(pod), explanation.cause)
        count, unjudged = count + 1, unjudged + bool(explanation.doubt)
        homeless += not (has_place or explanation.doubt)
        if key in groups:
            groups[key].names.append(pod.name)
        elif room[has_place]:
            # An explanation of 5,000 nodes is large, so only those that may be shown are kept.
            room[has_place] -= 1
            groups[key] = _Alike(explanation, [pod.name])
    page, unseen = Page(), why_pods_incomplete(explainer.state, namespace)
    shown = sorted(groups.values(), key=lambda alike: alike.first.has_place)[:WORKLOADS]
    if count == 1:
        _explanation(page, shown[0].first, nodes)
        _fixes(page, shown[0].first, fixer)
    elif count:
        tallies = {
            f"{homeless:,} {'has' if homeless == 1 else 'have'} no place": homeless,
            f"{unjudged:,} cannot be judged": unjudged,
        }
        tally = " and ".join(text for text, number in tallies.items() if number)
        page.line(
            f"{count:,} pods are waiting for a node, and "
            f"{tally or 'each has a place, judged alone'}.",
            "bold",
        )
        _groups(page, shown, nodes, fixer)
        page.line()
        if more := count - sum(len(alike.names) for alike in shown):
            page.line(f"And {counted(more, 'more pod')}: narrow it with -n, or see -o json.")
        page.line("Name a pod to see all its blockers and scores.", "dim")
    elif not unseen:
        page.line(f"No pod {f'in {namespace} ' if namespace else ''}is waiting for a node.", "bold")
    if unseen:
        page.line(f"{'More pods' if count else 'Pods'} may be waiting: {unseen[0]}.", "bold")
    _stuck(page, explainer, namespace)


def _groups(
    page: Page, groups: Iterable[_Alike], nodes: Sequence[str], fixer: Fixer | None
) -> None:
    shown = set()
    for explanation, names in groups:
        page.heading(explanation.verdict)
        if others := names[1:]:
            page.line(f"Waiting for the same reason: {listed(others, 2)}.", "dim", indent=2)
        if explanation.doubt and explanation.context.scheduler_message:
            page.line(f"Its scheduler said: {explanation.context.scheduler_message}", indent=2)
        answered = explanation.decision.node or explanation.doubt
        for group in () if answered else explanation.obstacles[:NODES_PER_GROUP]:
            if detail := explanation.detail(group, group.rows[0]):
                page.line(f"{explanation.decision.nodes[group.rows[0]]}: {detail}", indent=2)
        for node in nodes:
            page.line(explanation.why_not(node), indent=2)
        for note in explanation.context.notes:
            if note not in shown:
                _note(page, note.text, note.command)
            if note.kind in _GENERAL_NOTES:
                shown.add(note)
        if fixer and ((findings := fixer(explanation.decision.pod)).needed or findings.slips):
            print_fixes(page, findings)


def _fixes(page: Page, explanation: Explanation, fixer: Fixer | None) -> None:
    if fixer:
        page.heading("Proven fixes")
        print_fixes(page, fixer(explanation.decision.pod))


def _stuck(page: Page, explainer: Explainer, namespace: str | None) -> None:
    stuck = sorted(
        (info.key, info.pod.spec.node_name, trouble)
        for info in explainer.state.pods
        if namespace in (None, info.pod.namespace)
        and (trouble := startup_trouble(info.pod, explainer.state))
    )
    if stuck:
        page.heading(f"Not a scheduling problem: {counted(len(stuck), 'Pending pod')} with a node")
        for key, node, trouble in stuck[:STUCK_PODS]:
            page.line(f"{key} on {node}: {trouble}", indent=2)
        if len(stuck) > STUCK_PODS:
            page.line(f"and {len(stuck) - STUCK_PODS:,} more", "dim", indent=2)


def _explanation(page: Page, explanation: Explanation, nodes: Sequence[str]) -> None:
    decision, context = explanation.decision, explanation.context
    page.line(explanation.verdict, "bold")
    if context.bound_to and not context.static:
        page.line(f"{context.basis.capitalize()}: {BASES[context.basis]}", "dim", indent=2)
    for report in decision.reports:
        page.line(f"{report.title}: {report.text}", indent=2)
    for note in context.notes:
        _note(page, note.text, note.command)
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


def _note(page: Page, text: str, command: str) -> None:
    page.line(f"Note: {text}", "yellow", indent=2)
    if command:
        page.unbroken(command, "cyan", indent=4)


def _one_node(page: Page, explanation: Explanation, node: str) -> None:
    page.heading(explanation.why_not(node))
    if explanation.context.static:
        return
    report = explanation.report(explanation.row[node])
    for blocker in report.blockers:
        page.line(f"{blocker.plugin}: {blocker.detail}", indent=2)
    for part in report.parts:
        page.line(f"{part.plugin} {part.points}: {part.inputs}", indent=2)


def _scores(page: Page, explanation: Explanation) -> None:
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


def _preemption(page: Page, preemption: Preemption) -> None:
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


def _rejections(page: Page, explanation: Explanation) -> None:
    page.heading("Rejected nodes, by blocker")
    for group in explanation.groups[:GROUPS]:
        page.line(f"{counted(len(group.rows), 'node')}: {group.caption} [{group.plugin}]", indent=2)
        for row in group.rows[:NODES_PER_GROUP]:
            if detail := explanation.detail(group, row):
                page.line(f"{explanation.decision.nodes[row]}: {detail}", "dim", indent=4)
    if (more := len(explanation.groups) - GROUPS) > 0:
        page.line(f"and {counted(more, 'more blocker')}: see -o json, or ask with --node", "dim", 2)
