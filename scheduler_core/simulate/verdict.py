"""A simulation's result in a sentence or two."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import astuple

from scheduler_core.framework.decision import CANNOT_JUDGE
from scheduler_core.model.text import counted, listed
from scheduler_core.simulate.autoscaled_wording import autoscaling_sentences
from scheduler_core.simulate.causes import cause_text
from scheduler_core.simulate.node_steps import as_nodes
from scheduler_core.simulate.outcome import Loss, Outcome, PoolReplacement, Stranded
from scheduler_core.simulate.rollouts import MANIFEST_REFUSED
from scheduler_core.simulate.scenario import Nodes, Scenario
from scheduler_core.simulate.steps import nodes_phrase
from scheduler_core.simulate.upgrade_wording import upgrade_verdict

_GROUPS_NAMED = 2
# More stranded pods than this are worded as an exception only if at least as many others move.
_FEW_PODS = 3

# For steps that take nodes away: the verb, and what to say of the nodes if nothing is stranded.
_NODE_REMOVALS = {
    "drain": ("Draining", "can be drained"),
    "removeNodes": ("Removing", "can go"),
    "loseNodes": ("Losing", "can go"),
    "loseZone": ("Losing", "can go"),
}


def verdict_of(scenario: Scenario, outcome: Outcome) -> str:
    judged = " ".join([*_of_steps_and_upgrade(scenario, outcome), *_asides(outcome)])
    if not outcome.not_judged:
        return judged
    first, more = outcome.not_judged[0], len(outcome.not_judged) - 1
    subject = "this" if first.object.isalnum() else first.object.replace("/Pod/", "/")
    doubt = f"kscheduler cannot judge {subject}: {first.why}"
    doubt += f". Nor can it judge {more:,} more." if more else "."
    return f"{judged} Also, {doubt}" if outcome.fails else " ".join([doubt, *_asides(outcome)])


def _of_steps_and_upgrade(scenario: Scenario, outcome: Outcome) -> list[str]:
    """What fails comes first."""
    if outcome.upgrade is None:
        return [_of_what_was_judged(scenario, outcome)]
    others = Scenario(steps=tuple(step for step in scenario.steps if not step.upgrade))
    found = [upgrade_verdict(outcome.upgrade)]
    if others.steps or outcome.steps_fail:
        steps = _of_what_was_judged(others if others.steps else scenario, outcome)
        found.insert(0 if outcome.steps_fail else 1, steps)
    return found


def _asides(outcome: Outcome) -> Iterator[str]:
    """What the reader must know, even of a change that passes."""
    yield from autoscaling_sentences(outcome)
    if idle := [pod for pod in outcome.placeholders if pod.anyway]:
        yield f"That uses up room that placeholders held: {_pods_phrase(idle)} would have no node."
    if outcome.upgrade and (caveat := outcome.upgrade.to["caveat"]):
        yield caveat
    tried, failed, skewed = astuple(outcome.orders)
    if 0 < failed < tried:
        yield f"That depends on chance: it failed in {failed:,} of {tried:,} orders of events."
    if broken := next((each for each in outcome.rollouts if each.skew), None):
        often = f"In {skewed:,} of {tried:,} orders of events, " * (skewed < tried)
        yield f"{often}{broken.name} ends with {broken.skew}."
    for each in outcome.rollouts:
        if (room := each.autoscaling) and room.max_fits is False:
            yield (
                f"Its HPA's maximum of {room.max_replicas:,} would not fit: {each.name} stops at "
                f"{room.fit:,}."
            )
            break
    judged = (each for each in outcome.rollouts if not each.why.startswith(CANNOT_JUDGE))
    if stalled := [r.name for r in judged if r.outcome == "stalls" and not r.fails]:
        yield f"{listed(stalled)} would still lack pods, as before."
    data, work = ([pod for pod in outcome.losses if pod.kind == k] for k in ("localData", "job"))
    losses = [f"the local data of {_pods_phrase(data)}"] if data else []
    losses += [f"the work so far of {_pods_phrase(work)}"] if work else []
    if losses:
        yield f"It would lose {listed(losses)}."


def _of_stalls(outcome: Outcome) -> str:
    failing = [each for each in outcome.rollouts if each.fails]
    if not failing:
        return ""
    first, *others = sorted(failing, key=lambda each: not each.revised)
    wanted = counted(first.wanted, "pod")
    if first.why.startswith(MANIFEST_REFUSED):
        text = f"{first.name} would not be applied"
    elif first.old and first.updated >= first.wanted:
        text = f"The rollout of {first.name} would stall"
    elif first.revised or first.old:
        text = f"The rollout of {first.name} would stall with {first.updated:,} of {wanted} updated"
    elif (first.wanted, first.updated) == (1, 0):
        text = f"{first.name} would not get its pod"
    elif first.wanted > first.updated:
        text = f"{first.name} would get {first.updated or 'none'} of its {wanted}"
    else:
        text = f"Not all pods of {first.name} would run"
    if first.old and first.old + first.updated < first.wanted:
        text += f" and only {first.old + first.updated:,} running"
    text += f": {first.why}."
    if others:
        text += f" {listed(each.name for each in others)} would stall too."
    own = {each.owner for each in failing}
    if elsewhere := [pod for pod in outcome.casualties if pod.reference not in own]:
        text += f" It would also {_leave(elsewhere)}."
    return text


def _of_pool(pool: PoolReplacement) -> str:
    nodes = counted(pool.nodes, "node")
    if pool.outcome == "completes":
        return f"All {nodes} of the pool {pool.pool} can be replaced"
    if pool.replaced < pool.nodes:
        place = f"stall at {pool.node}, after {pool.replaced:,} of {nodes}"
    else:
        place = f"go wrong at {pool.node}"
    return f"Replacing the pool {pool.pool} would {place}, where {pool.why}."


def _of_what_was_judged(scenario: Scenario, outcome: Outcome) -> str:
    actions = [step.action for step in scenario.steps]
    if not actions:
        return _of_pending(outcome)
    if outcome.refused:
        first, *others = outcome.refused
        also = f" It would also refuse {listed(each.object for each in others)}." * bool(others)
        return f"The API server would refuse {first.object}: {first.why}.{also}"
    for pool in outcome.pool_replacements:
        if pool.outcome == "stalls":
            stranded = [pod for pod in outcome.casualties if pod not in outcome.blocked]
            more = stranded and (outcome.blocked or len(stranded) > 1)
            return _of_pool(pool) + (f" In all, it would {_leave(stranded)}." if more else "")
    names = {name for name, _ in actions}
    only = actions[0][0] if len(names) == 1 else ""
    if outcome.blocked:
        return _of_blocked_drain(outcome)
    if stalls := _of_stalls(outcome):
        return stalls
    if only == "reschedule":
        return _of_rescheduling(outcome, actions[0][1].pod if len(actions) == 1 else "")
    if only in _NODE_REMOVALS:
        return _of_node_removal(
            outcome, _nodes_text(only, [value for _, value in actions]), *_NODE_REMOVALS[only]
        )
    casualties = outcome.casualties
    if not casualties:
        movement = _movement(outcome, asked_about_pending=not names & _NODE_REMOVALS.keys())
        return _of_success(outcome, movement)
    if all(pod.origin == "new" for pod in casualties):
        fitting = sum(pod.origin == "new" for pod in outcome.placements)
        if fitting or len(casualties) > 1:
            share = f"Only {fitting:,} of" if fitting else "None of the"
            new = counted(fitting + len(casualties), "new pod")
            return (
                f"{share} {new} would fit{_reason(casualties, 'the rest' if fitting else 'them')}."
            )
        return f"The new pod would not fit{_reason(casualties)}."
    return f"This would {_leave(casualties)}."


def _of_success(outcome: Outcome, movement: str) -> str:
    if outcome.pool_replacements:
        return f"{_of_pool(outcome.pool_replacements[0])}: {movement}."
    complete = [each for each in outcome.rollouts if each.outcome == "completes"]
    rolled = [each.name for each in complete if each.revised and each.updated]
    text = f"{_capitalized(movement)}."
    if rolled:
        text = (
            f"The rollout{'s' * (len(rolled) > 1)} of {listed(rolled)} would complete: {movement}."
        )
    held = next((each for each in complete if each.why), None)
    return f"{text} For {held.name}, {held.why}." if held else text


def by_workload(pods: list[Stranded]) -> list[list[Stranded]]:
    """Groups pods by workload and cause, the largest group first."""
    groups: dict[tuple[str, str, str], list[Stranded]] = defaultdict(list)
    for pod in pods:
        groups[pod.pod.partition("/")[0], pod.workload, pod.cause].append(pod)
    return sorted(groups.values(), key=len, reverse=True)


def _nodes_text(action: str, values: list[Any]) -> str:
    if action == "loseZone":
        return listed(dict.fromkeys(values))
    selections = [as_nodes(value) for value in values]
    if all(each == Nodes(each.nodes) for each in selections):
        return listed(dict.fromkeys(name for each in selections for name in each.nodes))
    return listed(map(nodes_phrase, selections))


def _of_node_removal(outcome: Outcome, place: str, doing: str, can: str) -> str:
    casualties = outcome.casualties
    if not casualties:
        return f"{_capitalized(place)} {can}: {_movement(outcome)}."
    moved = sum(pod.origin != "pending" for pod in outcome.placements)
    if len(by_workload(casualties)) == 1 and len(casualties) <= max(_FEW_PODS, moved):
        reason = _reason(casualties, there=True)
        return f"{_capitalized(place)} {can}, except {_pods_phrase(casualties)}{reason}."
    return f"{doing} {place} would {_leave(casualties, there=True)}."


def _of_blocked_drain(outcome: Outcome) -> str:
    held = outcome.blocked
    causes = {pod.cause for pod in held}
    text = f"The drain would not finish: PDBs hold {_pods_phrase(held)}"
    if len(causes) == 1:
        text = f"The drain would stall on {_pods_phrase(held)}: {causes.pop()}"
    if others := len(outcome.casualties) - len(held):
        text += f". It would also leave {counted(others, 'pod')} with no node"
    return f"{text}."


def _leave(pods: list[Stranded], *, there: bool = False) -> str:
    return f"leave {_pods_phrase(pods)} with no node{_reason(pods, there=there)}"


def _reason(pods: list[Stranded], whom: str = "them", *, there: bool = False) -> str:
    """The cause that they share or, failing that, the commonest."""
    [(cause, number)] = Counter(pod.cause for pod in pods).most_common(1)
    words = cause_text(cause, number, there=there)
    if number == len(pods):
        return f": {words}"
    if number == 1:
        return ", each for a reason of its own"
    return f". For {number:,} of {whom}: {words}"


def _pods_phrase(pods: Sequence[Stranded | Loss]) -> str:
    workloads = Counter((pod.pod.partition("/")[0], pod.workload) for pod in pods)
    kinds, names = zip(*(w.split("/", 1) for (_, w), _ in workloads.most_common()), strict=True)
    if set(kinds) == {"Pod"}:
        if len(pods) > _GROUPS_NAMED:
            return counted(len(pods), "pod")
        return f"the pod{'s' * (len(pods) > 1)} {listed(names)}"
    if len(names) > _GROUPS_NAMED or len(set(names)) < len(names):
        return f"{counted(len(pods), 'pod')} of {counted(len(names), 'workload')}"
    return f"{counted(len(pods), 'pod')} of {listed(names)}"


def _movement(outcome: Outcome, *, asked_about_pending: bool = False) -> str:
    """For a scenario that strands nothing."""
    rolled = {each.workload for each in outcome.rollouts if each.revised}
    placed = Counter(pod.origin for pod in outcome.placements)
    again = [pod for pod in outcome.placements if pod.origin == "displaced"]
    updated = sum(pod.reference in rolled for pod in again)
    moved = sum(pod.reference not in rolled and pod.source != pod.to for pod in again)
    shrunk = sum(max(r.timeline[0].pods - r.wanted, 0) for r in outcome.rollouts if r.timeline)
    parts = [
        f"{counted(number, noun)} would {fate}"
        for number, noun, fate in (
            (updated, "pod", "be replaced"),
            (shrunk, "pod", "be deleted"),
            (moved, "pod", "move"),
            (len(again) - updated - moved, "pod", "start again on the same node"),
            (placed["new"], "new pod", "fit"),
            (len(outcome.preempted), "pod", "be preempted"),
        )
        if number
    ]
    pending = placed["pending"] + sum(not pod.placeholder for pod in outcome.unschedulable)
    if placed["pending"]:
        parts.append(f"{placed['pending']:,} of {counted(pending, 'Pending pod')} would be placed")
    elif pending and asked_about_pending and not parts:
        return "no pod would move, and no Pending pod would be placed"
    return listed(parts, len(parts)) or "no pod would have to move"


def _of_pending(outcome: Outcome) -> str:
    placed = sum(placement.origin == "pending" for placement in outcome.placements)
    stuck = sum(pod.origin == "pending" for pod in outcome.unschedulable)
    if not (placed or stuck or outcome.preempted):
        return "No pod is waiting for a node."
    text = f"{placed:,} of {counted(placed + stuck, 'pending pod')} would be placed"
    if outcome.preempted:
        text += f", and {counted(len(outcome.preempted), 'pod')} preempted"
    left = len(outcome.unschedulable)
    return f"{text}; {left:,} would stay Pending." if left else f"{text}."


def _of_rescheduling(outcome: Outcome, only: str) -> str:
    key = only if "/" in only else f"default/{only}"
    if stuck := next((pod for pod in outcome.unschedulable if pod.pod == key), None):
        return f"{key} would find no node now: {stuck.cause}{_overtaken(outcome, [stuck])}."
    if placed := next((pod for pod in outcome.placements if pod.pod == key), None):
        if placed.source == placed.to:
            return f"{key} would go back to {placed.to}."
        instead = f", not {placed.source}" if placed.source else ""
        return f"{key} would now go to {placed.to}{instead}."
    if only:
        return f"{key} is a static pod, which no scheduler places."
    again = [pod for pod in outcome.placements if pod.origin == "displaced"]
    moved, casualties = sum(pod.source != pod.to for pod in again), outcome.casualties
    if casualties:
        return f"This would {_leave(casualties)}{_overtaken(outcome, casualties)}."
    if again:
        whom = {1: "Its one pod", 2: "Both pods"}.get(len(again), f"All {len(again):,} pods")
        whom = f"{moved:,} of {len(again):,} pods" if 0 < moved < len(again) else whom
        return f"{whom} would go {'to another node' if moved else 'back to the same node'}."
    return f"{_capitalized(_movement(outcome, asked_about_pending=True))}."


def _overtaken(outcome: Outcome, stranded: list[Stranded]) -> str:
    """A replacement is the youngest in the queue, so a pod that waited may take its room."""
    freed = {pod.source for pod in stranded}
    first = [pod.pod for pod in outcome.placements if pod.origin == "pending" and pod.to in freed]
    if not first:
        return ""
    return f". {listed(first, 1)}, now Pending, would take the room first"


def _capitalized(text: str) -> str:
    """Only articles are capitalized: a name keeps its case at the start of a sentence."""
    return text[0].upper() + text[1:] if text.startswith(("the ", "no ")) else text
