"""The one-sentence answers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scheduler_core.model.text import counted, listed

if TYPE_CHECKING:
    from scheduler_core.explain.explanation import Explanation
    from scheduler_core.explain.ranking import Lead

_CAUSES_NAMED = 3


def verdict(explanation: Explanation) -> str:
    pod, context = explanation.decision.pod, explanation.context
    if context.static:
        return (
            f"{pod} is a static pod: the kubelet on {context.bound_to} runs it from a file, "
            "and no scheduler had a say."
        )
    if context.bound_to:
        return f"{pod} {_placed(explanation, context.bound_to)}."
    if context.unknown_scheduler:
        return (
            f"{pod} asks for the scheduler {context.unknown_scheduler}, which has no profile "
            "here: unless one runs under that name, the pod will wait for ever."
        )
    if context.lacking:
        return f"{pod} cannot be explained from this input, which has no {context.lacking} objects."
    return f"{pod} {_unplaced(explanation)}."


def cause(explanation: Explanation) -> str:
    decision, context = explanation.decision, explanation.context
    if context.unknown_scheduler:
        return f"waits for the scheduler {context.unknown_scheduler}"
    if context.lacking:
        return f"unknown, as the input has no {context.lacking} objects"
    if decision.outcome == "fits":
        return "fits, but has not been bound"
    if decision.outcome == "preempts":
        return "fits once pods of lower priority are preempted"
    return _obstacles(explanation)[0][0] if decision.nodes else "there are no nodes"


def why_not(explanation: Explanation, row: int) -> str:
    decision, ranking = explanation.decision, explanation.ranking
    name = decision.nodes[row]
    if not decision.feasible[row]:
        return f"{name} cannot take the pod: {_captions(explanation, row)}."
    if name == decision.node:
        return f"{name} is the chosen node: {_why_chosen(explanation)}."
    if decision.picked_by == "nomination":
        return f"{name} fits, but the pod goes to its nominated node, {decision.node}, unscored."
    if decision.node is None or ranking.total(row) is None:
        return f"{name} fits, but was not in the sample of nodes that were scored."
    lead = ranking.lead(explanation.row[decision.node], row)
    if lead is None:
        return f"{name} ties with {decision.node}, and a tie is broken at random."
    return (
        f"{name} fits, but ranks {ranking.rank(row):,} of {len(decision.scored):,}, "
        f"{counted(lead.margin, 'point')} behind {decision.node}, {_credit(lead)}."
    )


def _placed(explanation: Explanation, node: str) -> str:
    decision, row = explanation.decision, explanation.row.get(node)
    if row is None:
        return f"is on {node}, which is not in the snapshot, so that choice cannot be explained"
    if node == decision.node:
        return f"is on {node}: {_why_chosen(explanation)}"
    then = "scheduled again now," if explanation.context.basis == "estimated" else "by our count"
    if not decision.feasible[row]:
        return f"is on {node}, but {then} it would be turned away: {_captions(explanation, row)}"
    lead = explanation.ranking.lead(explanation.row[decision.node or node], row)
    if lead is None:
        return f"is on {node}, which fits it as well as {decision.node} does"
    return (
        f"is on {node}, which ranks {explanation.ranking.rank(row):,} of the "
        f"{len(decision.scored):,} nodes that fit: {then} it would go to {decision.node}, "
        f"{counted(lead.margin, 'point')} ahead, {_credit(lead)}"
    )


def _unplaced(explanation: Explanation) -> str:
    decision = explanation.decision
    if decision.node is not None:
        return f"has no node yet, but fits on {decision.node}: {_why_chosen(explanation)}"
    if decision.preemption:
        chosen = decision.preemption.chosen
        victims = listed((victim.pod for victim in chosen.victims), 2)
        return f"fits nowhere as things are, but would on {chosen.node} by preempting {victims}"
    if decision.outcome == "gated":
        return f"is not being scheduled: {decision.blockers[0].caption}"
    if decision.failed:
        return f"cannot be scheduled because of an error: {decision.message}"
    if not decision.nodes:
        return "is Pending because there are no nodes"
    if decision.blockers[0].stage == "PreFilter":
        return f"is Pending, whatever the node: {decision.blockers[0].caption}"
    obstacles, total = _obstacles(explanation), len(decision.nodes)
    if obstacles[0][1] == total:
        everywhere = listed((caption for caption, count in obstacles if count == total), 2)
        nodes = "the only node" if total == 1 else f"all {total:,} nodes"
        return f"is Pending: {everywhere} on {nodes}"
    phrases = [f"{caption} on {counted(count, 'node')}" for caption, count in obstacles]
    if len(phrases) > _CAUSES_NAMED:
        phrases[_CAUSES_NAMED - 1 :] = [counted(len(phrases) - _CAUSES_NAMED + 1, "other blocker")]
    return f"is Pending, as none of the {total:,} nodes can take it: {'; '.join(phrases)}"


def _obstacles(explanation: Explanation) -> list[tuple[str, int]]:
    """What stops the pod, and on how many nodes, with the most telling first."""
    decision = explanation.decision
    total = len(decision.nodes)
    if decision.blockers[0].stage in ("PreEnqueue", "PreFilter", "Error"):
        return [(decision.blockers[0].caption, total)]
    if everywhere := [(g.caption, total) for g in explanation.groups if len(g.rows) == total]:
        return everywhere
    # The last filter to reject a node is the one that stopped the nodes that came closest.
    return [pair for stage in reversed(explanation.funnel) for pair in stage.causes]


def _why_chosen(explanation: Explanation) -> str:
    decision = explanation.decision
    fitting = int(decision.feasible.sum())
    if decision.picked_by == "nomination":
        return "preemption nominated that node, so it was tried first and needed no score"
    if decision.picked_by == "only":
        if fitting > 1:
            return "it was the first node found to fit, and the search stopped there"
        return f"it is the only one of {counted(len(decision.nodes), 'node')} that fits"
    pool = f"the {fitting:,} nodes that fit"
    if len(decision.scored) < fitting:
        pool = f"a sample of {len(decision.scored):,} of {pool}"
    tied = len(decision.best_rows)
    if explanation.lead is None:
        return f"{pool} all score the same, and a tie is broken at random"
    if tied > 1:
        return (
            f"it ties with {counted(tied - 1, 'other')} for the top score among {pool}, "
            "and a tie is broken at random"
        )
    lead = explanation.lead
    return (
        f"it scores highest of {pool}, {counted(lead.margin, 'point')} ahead of {lead.behind}, "
        f"{_credit(lead)}"
    )


def _credit(lead: Lead) -> str:
    helpers = sum(gap > 0 for gap in lead.differences.values())
    because = "mainly because" if helpers > 1 else "because"
    if lead.purpose:
        return f"{because} {lead.plugin} prefers {lead.purpose}"
    return f"{because} of {lead.plugin}"


def _captions(explanation: Explanation, row: int) -> str:
    return listed(blocker.caption for blocker in explanation.report(row).blockers)
