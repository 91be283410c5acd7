"""The sentences of an explanation: the verdict, the cause, and why not a given node."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scheduler_core.model.text import counted, listed
from scheduler_core.plugins.default_preemption.pick_one_node import TIE
from scheduler_core.state.datastructures import distinct

if TYPE_CHECKING:
    from scheduler_core.explain.context import ExplanationContext
    from scheduler_core.explain.explanation import Explanation
    from scheduler_core.explain.ranking import ScoreLead
    from scheduler_core.explain.rejections import BlockerGroup
    from scheduler_core.framework.decision import Decision
    from scheduler_core.framework.results import Candidate, Preemption

_CAUSES_NAMED = 3
_BINDING_POINTS = ("Reserve", "Permit", "PreBind", "Bind")
_ENDINGS = {"finished": "ended before it got a node", "terminating": "is being deleted"}


def verdict(explanation: Explanation) -> str:
    pod, context = explanation.decision.pod, explanation.context
    if context.static:
        return (
            f"{pod} is a static pod: the kubelet on {context.bound_to} runs it from a file, "
            "and no scheduler had a say."
        )
    if context.preassigned:
        return (
            f"{pod} was created with its nodeName set to {context.bound_to}, so no scheduler "
            f"had a say{_bypassed_blockers(explanation)}."
        )
    if context.bound_to:
        verb = "was on" if context.ended == "finished" else "is on"
        verb = "would go to" if context.simulated else verb
        return f"{pod} {verb} {context.bound_to}{_placed(explanation, context.bound_to)}."
    if context.ended:
        return f"{pod} {_ENDINGS[context.ended]}, and will not be scheduled."
    if explanation.is_being_bound:
        return f"{pod} {being_bound(context.being_bound_to, context.awaited)}."
    if context.turned_down and (context.scheduler_error or context.being_bound_to):
        return f"{pod} {_scheduler_message(context)}."
    if context.unknown_scheduler and (context.turned_down or context.scheduler_message):
        return f"{pod} {_scheduler_message(context)}."
    if context.unknown_scheduler and context.scheduler_answers:
        return (
            f"{pod} waits for the scheduler {context.unknown_scheduler}, which has answered for "
            "pods in this cluster but has no profile here."
        )
    if context.unknown_scheduler:
        return (
            f"{pod} asks for the scheduler {context.unknown_scheduler}, which has no profile "
            "here: unless one runs under that name, the pod will wait for ever."
        )
    if explanation.doubt:
        return f"{pod} has no node, and kscheduler cannot judge why: {explanation.doubt}."
    if context.lacking:
        return f"{pod} cannot be explained from this input, which has no {context.lacking} objects."
    return f"{pod} {_unplaced(explanation).removesuffix('.')}."


def cause(explanation: Explanation) -> str:
    decision, context = explanation.decision, explanation.context
    if context.bound_to:
        return ""
    if context.ended:
        return _ENDINGS[context.ended]
    if explanation.is_being_bound:
        return being_bound(context.being_bound_to, context.awaited)
    if context.scheduler_error:
        return "its scheduler met an error"
    if context.being_bound_to:
        return "its scheduler gave its binding up"
    if context.unknown_scheduler and context.scheduler_message:
        return f"turned down by the scheduler {context.unknown_scheduler}"
    if context.unknown_scheduler:
        return f"waits for the scheduler {context.unknown_scheduler}"
    if decision.doubt:
        return decision.message
    if context.lacking:
        return f"unknown, as the input has no {context.lacking} objects"
    if decision.outcome == "fits" and context.turned_down:
        return "turned down by its scheduler, though it seems to fit"
    if decision.outcome == "fits":
        return binding_failure(decision) or "fits, but has not been bound"
    if decision.outcome == "preempts":
        return "fits once other pods are preempted"
    if decision.failed:
        return f"an error: {decision.message}"
    if decision.outcome == "gated":
        return decision.blockers[0].caption
    if not decision.nodes:
        return "there are no nodes"
    first = decision.blockers[0]
    if first.stage == "PreFilter":
        return first.caption
    if tied := explanation.confinement:
        return f"{tied.obstacles[0].caption}, where {tied.ties} it"
    return explanation.obstacles[0].caption


def being_bound(node: str, awaited: str) -> str:
    return f"is being bound to {node}" + (f", waiting for {awaited}" if awaited else "")


def why_not(explanation: Explanation, row: int) -> str:
    decision, ranking, context = explanation.decision, explanation.ranking, explanation.context
    name, real = decision.nodes[row], context.bound_to
    if context.static:
        return f"The pod is static: only the kubelet on {real} runs it, and no node was chosen."
    if not decision.feasible[row]:
        return _why_rejected(explanation, row)
    if name == decision.node:
        if context.turned_down or context.preassigned:
            return f"{name} would be our choice: {_why_chosen(explanation)}."
        if real in (None, name):
            return f"{name} is the chosen node: {_why_chosen(explanation)}."
        return f"{name} is our choice, though the pod went to {real}: {_why_chosen(explanation)}."
    if explanation.steered:
        return f"{name} fits, but the autoscaler planned {decision.node} for the pod."
    if decision.picked_by == "nomination":
        return f"{name} fits, but the pod's nominated node, {decision.node}, wins unscored."
    if decision.picked_by == "announcement":
        return f"{name} fits, but the pod's scheduler had already chosen {decision.node}."
    if decision.node is None or ranking.total(row) is None:
        return f"{name} fits, but was not in the sample of nodes that were scored."
    lead = ranking.lead(explanation.row[decision.node], row)
    if lead is None:
        return f"{name} ties with {decision.node}, and a tie is broken at random."
    return (
        f"{name} fits, but ranks {ranking.rank(row):,} of {len(decision.scored):,}, "
        f"{counted(lead.margin, 'point')} behind {decision.node}, {lead_reason(lead)}."
    )


def binding_failure(decision: Decision) -> str:
    """The rejection or error, from Reserve to Bind, that kept the pod off its node, or empty."""
    for step in decision.steps:
        if step.point in _BINDING_POINTS and step.result.startswith(("rejected:", "error:")):
            return f"{step.plugin or 'the scheduler'} at {step.point}, {step.result}"
    return ""


def _why_rejected(explanation: Explanation, row: int) -> str:
    decision = explanation.decision
    name = decision.nodes[row]
    captions = _captions(explanation, row)
    if not captions and decision.doubt:
        return f"kscheduler cannot judge {name}: {decision.doubt}."
    if not captions:
        error = decision.message.removesuffix(".")
        return f"{name} has no verdict, as the attempt ended in an error: {error}."
    candidates = decision.preemption.candidates if decision.preemption else ()
    if candidate := next((c for c in candidates if c.node == name), None):
        text = f"{name} could take the pod only by preempting {_victims(candidate)}"
        if not candidate.lost_on:
            return f"{text}, and is the node that preemption chooses."
        if candidate.lost_on == TIE:
            return f"{text}; it ties with {candidates[0].node}, and a tie is broken at random."
        return f"{text}, and {candidates[0].node} wins by {candidate.lost_on}."
    if name == explanation.context.bound_to:
        again = "by a scheduler" if explanation.context.preassigned else "again"
        return f"{name} is the pod's node, but would not be given it {again}: {captions}."
    return f"{name} cannot take the pod: {captions}."


def _bypassed_blockers(explanation: Explanation) -> str:
    """Why a scheduler would have rejected the node of a pod that bypassed it."""
    row = explanation.row.get(explanation.context.bound_to or "")
    captions = "" if row is None else _captions(explanation, row)
    return f"; one would have refused that node: {captions}" if captions else ""


def _scheduler_message(context: ExplanationContext) -> str:
    message = context.scheduler_message.removesuffix(".") or "it gave no reason"
    if context.being_bound_to:
        return f"was being bound to {context.being_bound_to}, but that failed: {message}"
    if context.scheduler_error:
        return f"was not bound, as its scheduler met an error: {message}"
    name = context.unknown_scheduler
    return f"was turned down by the scheduler {name}, which has no profile here: {message}"


def _placed(explanation: Explanation, node: str) -> str:
    """What follows "is on <node>"."""
    decision, context, row = explanation.decision, explanation.context, explanation.row.get(node)
    if decision.doubt:
        return f", but kscheduler cannot judge that choice: {decision.doubt}"
    if row is None:
        return ", which is not in the snapshot, so that choice cannot be explained"
    if context.unknown_scheduler:
        return (
            f", but names the scheduler {context.unknown_scheduler}, which has no profile here, "
            "so that choice cannot be explained"
        )
    if decision.failed:
        error = decision.message.removesuffix(".")
        return f", but that choice cannot be explained, as our attempt ends in an error: {error}"
    if node == decision.node and context.daemon_set and decision.picked_by == "only":
        return f": the DaemonSet {context.daemon_set} tied it to that node, which has room for it"
    if node == decision.node:
        return f": {_why_chosen(explanation)}"
    then = "scheduled again now," if context.basis == "estimated" else "by our count"
    if not decision.feasible[row]:
        captions = _captions(explanation, row)
        return f", but {then} it would {_fate(decision)}, as {node} turns it away: {captions}"
    if decision.picked_by in ("nomination", "announcement"):
        return f", which fits it, but {then} it would go to its nominated node, {decision.node}"
    if explanation.ranking.total(row) is None:
        return ", which fits it, but was not in the sample of nodes that we scored"
    lead = explanation.ranking.lead(explanation.row[decision.node or node], row)
    if lead is None:
        return f", which ties with {decision.node} for the top score"
    return (
        f", which ranks {explanation.ranking.rank(row):,} of {_pool(decision)}: {then} it would "
        f"{_fate(decision)}, {counted(lead.margin, 'point')} ahead, {lead_reason(lead)}"
    )


def _fate(decision: Decision) -> str:
    if decision.node is None:
        return "fit only by preemption" if decision.preemption else "fit nowhere"
    others = len(decision.best_rows) - 1
    return f"go to {decision.node}" + (f" (tied with {counted(others, 'other')})" if others else "")


def _unplaced(explanation: Explanation) -> str:
    decision, simulated = explanation.decision, explanation.context.simulated
    stuck = "would find no node" if simulated else "is Pending"
    if decision.node is not None:
        if refused := binding_failure(decision):
            unbound = "would not be bound" if simulated else "was not bound"
            return f"fits on {decision.node}, but {unbound}: {refused}"
        if simulated:
            return f"would go to {decision.node}: {_why_chosen(explanation)}"
        if explanation.context.turned_down:
            return f"was turned down by its scheduler, though by our count {decision.node} fits it"
        return f"has no node yet, but fits on {decision.node}: {_why_chosen(explanation)}"
    if decision.preemption:
        return _preempting(decision.preemption)
    if decision.outcome == "gated":
        held = "would not be scheduled" if simulated else "is not being scheduled"
        return f"{held}: {decision.blockers[0].caption}"
    if decision.failed:
        return f"cannot be scheduled because of an error: {decision.message}"
    if not decision.nodes:
        return f"{stuck} because there are no nodes"
    if decision.blockers[0].stage == "PreFilter":
        return (
            f"{stuck}{'' if simulated else ', whatever the node'}: {decision.blockers[0].caption}"
        )
    total = len(decision.nodes)
    if tied := explanation.confinement:
        size = len(tied.nodes)
        place = tied.nodes[0] if size == 1 else f"{size:,} of {total:,} nodes"
        return f"{stuck}: {tied.ties} it to {place}, and there: {_summary(tied.obstacles, size)}"
    summary = _summary(explanation.obstacles, total)
    if len(explanation.obstacles[0].rows) == total:
        return f"{stuck}: {summary} on {'the only node' if total == 1 else f'all {total:,} nodes'}"
    if simulated:
        return f"{stuck}: {summary}"
    return f"is Pending, as none of the {total:,} nodes can take it: {summary}"


def _summary(obstacles: list[BlockerGroup], total: int) -> str:
    if len(obstacles[0].rows) == total:
        return listed((group.caption for group in obstacles), 2)
    named = obstacles[:_CAUSES_NAMED]
    phrases = [f"{group.caption} on {counted(len(group.rows), 'node')}" for group in named]
    if left := total - len({row for group in named for row in group.rows}):
        phrases.append(f"other blockers on the remaining {counted(left, 'node')}")
    return "; ".join(phrases)


def _preempting(preemption: Preemption) -> str:
    chosen = preemption.chosen
    text = f"fits nowhere as things are, but would on {chosen.node} by preempting "
    tied = sum(candidate.lost_on == TIE for candidate in preemption.candidates)
    tie = f"; that node ties with {counted(tied, 'other')}" if tied else ""
    return f"{text}{_victims(chosen)}{tie}"


def _victims(candidate: Candidate) -> str:
    return listed((victim.pod for victim in candidate.victims), 2)


def _pool(decision: Decision) -> str:
    fitting = int(decision.feasible.sum())
    pool = f"the {fitting:,} nodes that fit"
    sampled = len(decision.scored) < fitting
    return f"a sample of {len(decision.scored):,} of {pool}" if sampled else pool


def _why_chosen(explanation: Explanation) -> str:
    decision, lead = explanation.decision, explanation.lead
    if explanation.steered:
        return "the autoscaler planned that node for the pod, so it was tried first and not scored"
    if decision.picked_by == "nomination":
        return "preemption nominated that node, so it was tried first and needed no score"
    if decision.picked_by == "announcement":
        return "its scheduler had already chosen that node, and was binding the pod to it"
    if decision.picked_by == "only":
        if decision.feasible.sum() > 1:
            return "it is the only node that fits among those searched, and the rest went untried"
        if len(decision.nodes) == 1:
            return "it is the only node there is"
        return f"it is the only one of {len(decision.nodes):,} nodes that fits"
    pool, tied = _pool(decision), len(decision.best_rows)
    if lead is None:
        return f"{pool} all score the same, and a tie is broken at random"
    if tied > 1:
        return (
            f"it ties with {counted(tied - 1, 'other')} for the top score among {pool}, "
            "and a tie is broken at random"
        )
    return (
        f"it scores highest of {pool}, {counted(lead.margin, 'point')} ahead of {lead.behind}, "
        f"{lead_reason(lead)}"
    )


def lead_reason(lead: ScoreLead) -> str:
    helpers = sum(gap > 0 for gap in lead.differences.values())
    because = "mainly because" if helpers > 1 else "because"
    if lead.purpose:
        return f"{because} {lead.plugin} prefers {lead.purpose}"
    return f"{because} of {lead.plugin}"


def _captions(explanation: Explanation, row: int) -> str:
    """The captions of a node's blockers. An error is left out: it is no fault of the node."""
    blockers = explanation.decision.blockers
    return listed(distinct(b.caption for b in blockers if b.nodes[row] and b.stage != "Error"))
