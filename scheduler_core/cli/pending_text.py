"""The result of `explain --pending`, as text for a terminal."""

from collections.abc import Sequence
from dataclasses import replace

from scheduler_core.analysis.never_created import never_created
from scheduler_core.analysis.pending import PendingGroup, not_started
from scheduler_core.analysis.view import ClusterView
from scheduler_core.cli.explain_text import (
    NODES_PER_GROUP,
    Fixer,
    print_autoscaler,
    print_explanation,
    print_fixes,
    print_note,
)
from scheduler_core.cli.layout import TerminalPage
from scheduler_core.framework.not_judged import why_pods_incomplete
from scheduler_core.model.text import counted, listed

_MAX_WORKLOADS = 30
_MAX_NOT_STARTED = 10
# These notes are about the input, so once is enough.
_GENERAL_NOTES = ("missing", "version", "config")


def print_pending(
    view: ClusterView,
    groups: list[PendingGroup],
    unplaced: int,
    namespace: str | None,
    nodes: Sequence[str],
    fixer: Fixer | None,
) -> None:
    """`unplaced` is the number of the groups' pods that have no place."""
    page, unseen = TerminalPage(), why_pods_incomplete(view.state, namespace)
    count = sum(len(group.pods) for group in groups)
    unjudged = sum(len(group.pods) for group in groups if group.outcome == "not judged")
    if count == 1:
        print_explanation(page, view, view.explain(groups[0].pods[0]), nodes, fixer)
    elif count:
        tallies = {
            f"{unplaced:,} {'has' if unplaced == 1 else 'have'} no place": unplaced,
            f"{unjudged:,} cannot be judged": unjudged,
        }
        tally = " and ".join(text for text, number in tallies.items() if number)
        page.line(
            f"{count:,} pods are waiting for a node, and "
            f"{tally or 'each has a place, judged alone'}.",
            "bold",
        )
        # Pods without a controller need not be alike, so each has its own fixes.
        apart = [replace(g, pods=[pod]) for g in groups if not g.name for pod in g.pods]
        entries = [*(group for group in groups if group.name), *apart]
        entries.sort(key=lambda group: group.outcome in ("fits", "preempts"))
        _groups(page, view, entries[:_MAX_WORKLOADS], nodes, fixer)
        page.line()
        if more := sum(len(group.pods) for group in entries[_MAX_WORKLOADS:]):
            page.line(f"And {counted(more, 'more pod')}: narrow it with -n, or see -o json.")
        page.line("Name a pod to see all its blockers and scores.", "dim")
    elif not unseen:
        page.line(f"No pod {f'in {namespace} ' if namespace else ''}is waiting for a node.", "bold")
    if unseen:
        page.line(f"{'More pods' if count else 'Pods'} may be waiting: {unseen[0]}.", "bold")
    _never_created(page, view, namespace)
    _not_started(page, view, namespace)


def _groups(
    page: TerminalPage,
    view: ClusterView,
    groups: list[PendingGroup],
    nodes: Sequence[str],
    fixer: Fixer | None,
) -> None:
    shown = set()
    for group in groups:
        explanation = view.explain(group.pods[0])
        page.heading(explanation.verdict)
        if others := [pod.name for pod in group.pods[1:]]:
            page.line(f"Waiting for the same reason: {listed(others, 2)}.", "dim", indent=2)
        if explanation.doubt and explanation.context.scheduler_message:
            page.line(f"Its scheduler said: {explanation.context.scheduler_message}", indent=2)
        answered = explanation.decision.node or explanation.doubt
        for obstacle in () if answered else explanation.obstacles[:NODES_PER_GROUP]:
            if detail := explanation.detail(obstacle, obstacle.rows[0]):
                page.line(f"{explanation.decision.nodes[obstacle.rows[0]]}: {detail}", indent=2)
        print_autoscaler(page, view, group.pods)
        for node in nodes:
            page.line(explanation.why_not(node), indent=2)
        for note in explanation.context.notes:
            if note not in shown:
                print_note(page, note.text, note.command)
            if note.kind in _GENERAL_NOTES:
                shown.add(note)
        if fixer and ((findings := fixer(explanation.decision.pod)).needed or findings.slips):
            print_fixes(page, findings)


def _never_created(page: TerminalPage, view: ClusterView, namespace: str | None) -> None:
    refused = [each for each in never_created(view) if namespace in (None, each.namespace)]
    if refused:
        whose = "its" if len(refused) == 1 else "their"
        page.heading(f"{counted(len(refused), 'workload')} cannot create {whose} pods")
        for each in refused[:_MAX_WORKLOADS]:
            missing = counted(each.missing, "pod") if each.missing else "pods"
            name = f"{each.namespace}/{each.kind}/{each.name}"
            page.line(f"{name} lacks {missing}: {each.cause}", indent=2)
        if len(refused) > _MAX_WORKLOADS:
            page.line(f"and {len(refused) - _MAX_WORKLOADS:,} more", "dim", indent=2)


def _not_started(page: TerminalPage, view: ClusterView, namespace: str | None) -> None:
    groups = (group for group in not_started(view) if namespace in (None, group.namespace))
    stuck = sorted((pod.key, pod.spec.node_name, g.cause) for g in groups for pod in g.pods)
    if stuck:
        page.heading(f"Not a scheduling problem: {counted(len(stuck), 'Pending pod')} with a node")
        for key, node, trouble in stuck[:_MAX_NOT_STARTED]:
            page.line(f"{key} on {node}: {trouble}", indent=2)
        if len(stuck) > _MAX_NOT_STARTED:
            page.line(f"and {len(stuck) - _MAX_NOT_STARTED:,} more", "dim", indent=2)
