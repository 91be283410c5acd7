"""Why a node is still here: what the autoscaler that manages it makes of it."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cached_property
from typing import Literal

from msgspec.structs import replace

from scheduler_core.analysis.capacity.trials import causes, doubt_in, grouped
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.controllers.autoscalers.cluster_autoscaler.groups import node_groups
from scheduler_core.controllers.autoscalers.cluster_autoscaler.scale_down import (
    ClusterAutoscalerRules,
    is_expendable,
)
from scheduler_core.controllers.autoscalers.cluster_autoscaler.status import statuses
from scheduler_core.controllers.autoscalers.common.catalog import Offer
from scheduler_core.controllers.autoscalers.common.holds import Force, Hold, ScaleDownRules
from scheduler_core.controllers.autoscalers.common.plan import Obstacle
from scheduler_core.controllers.autoscalers.karpenter.consolidation import consolidate
from scheduler_core.controllers.autoscalers.karpenter.disruption import KarpenterRules
from scheduler_core.framework.not_judged import why_incomplete
from scheduler_core.model.karpenter import NodeClaim, NodePool
from scheduler_core.model.node import Node
from scheduler_core.model.pod import DEFAULT_SCHEDULER, Pod
from scheduler_core.model.text import counted, money
from scheduler_core.simulate.launches import refusal_clause, unknown_clause
from scheduler_core.simulate.measures import ResultStruct
from scheduler_core.simulate.node_steps import remove_nodes
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.simulate.simulation import settle
from scheduler_core.state import ClusterState, Delete

Outcome = Literal["stays", "waits", "removed", "replaced", "leaving", "unmanaged", "not judged"]

NOTHING_KEEPS_IT = "Nothing keeps it."

_MAX_HOLDS = 20
_STRONGEST_FIRST = ("firm", "soft", "doubt", "passing")


class HoldResult(ResultStruct, frozen=True):
    reason: str
    why: str
    pod: str


class Said(ResultStruct, frozen=True):
    source: str
    text: str
    time: datetime | None


class ScaleDown(ResultStruct, frozen=True):
    """What becomes of a node if nobody steps in."""

    autoscaler: str
    """Empty if none manages the node."""
    outcome: Outcome
    verdict: str
    holds: list[HoldResult] = []
    """All that keeps it, the most lasting first."""
    more_holds: int = 0
    said: list[Said] = []
    notes: list[str] = []


def rules_in(state: ClusterState) -> list[type[ScaleDownRules]]:
    """Those of the cluster's autoscalers."""
    found: list[type[ScaleDownRules]] = []
    if len(state.objects.of(NodePool)) + len(state.objects.of(NodeClaim)):
        found.append(KarpenterRules)
    if statuses(state):
        found.append(ClusterAutoscalerRules)
    return found


class ScaleDownCheck:
    """It caches, so the state must not change meanwhile."""

    def __init__(self, context: AnalysisContext) -> None:
        self._context, state, kinds = context, context.state, rules_in(context.state)
        self._rules = [kind(state, context.now, context.disruption.pdbs) for kind in kinds]
        self._holds: dict[str, list[Hold]] = {}

    def rules_for(self, node: Node) -> ScaleDownRules | None:
        return next((rules for rules in self._rules if rules.manages(node)), None)

    def holds(self, node: Node) -> list[Hold]:
        """Those that need no simulation."""
        if node.name not in self._holds:
            rules = self.rules_for(node)
            found = rules.holds(node) if rules and not rules.leaving(node) else ()
            self._holds[node.name] = list(dict.fromkeys(found))
        return self._holds[node.name]

    def judge(self, node: Node, *, thorough: bool = True) -> ScaleDown | None:
        """None in a cluster without an autoscaler.

        Unless it is `thorough`, it seeks no places for the pods of a node that stays anyway.
        """
        if (rules := self.rules_for(node)) is None:
            return self._unmanaged() if self._rules else None
        holds = self.holds(node)
        if rules.leaving(node):
            holds = _in_the_way_of_a_drain(rules, node)
            outcome, verdict = _leaving(rules.autoscaler, holds)
        elif isinstance(rules, KarpenterRules) and rules.is_drifting(node):
            holds, outcome = [], "replaced"
            verdict = "Karpenter is due to replace it, as it has drifted from its NodePool."
        else:
            pods, replacement = rules.movable(node), None
            if problems := why_incomplete(self._context.state):
                holds = [Hold("unknown", problems[0], "doubt"), *holds]
            elif pods and (thorough or all(h.force in ("passing", "doubt") for h in holds)):
                more, replacement = self._place(rules, node, pods)
                holds = holds + more
            holds = sorted(holds, key=lambda hold: _STRONGEST_FIRST.index(hold.force))
            outcome, verdict = _verdict(rules, node, holds, len(pods), replacement)
        return ScaleDown(
            rules.autoscaler,
            outcome,
            verdict,
            [HoldResult(hold.reason, hold.why, hold.pod) for hold in holds[:_MAX_HOLDS]],
            len(holds[_MAX_HOLDS:]),
            [Said(*statement) for statement in rules.statements(node)],
            list(rules.notes(node)),
        )

    def _unmanaged(self) -> ScaleDown:
        state = self._context.state
        doubts = [
            f"cluster-autoscaler's groups are unknown, as {s.problem}"
            for s in statuses(state)
            if s.problem
        ]
        doubts += (
            f"it may be in the group {g.name}: {g.doubt}" for g in node_groups(state) if g.doubt
        )
        if doubts:
            return ScaleDown("", "not judged", f"Not judged: {doubts[0]}.")
        lacks = {"Karpenter": "has no NodeClaim", "cluster-autoscaler": "is in no node group"}
        why = " and ".join(lacks[rules.autoscaler] for rules in self._rules)
        return ScaleDown("", "unmanaged", f"No autoscaler removes it: it {why}.")

    def _place(
        self, rules: ScaleDownRules, node: Node, pods: list[Pod]
    ) -> tuple[list[Hold], Offer | None]:
        """Each autoscaler asks a scheduler of its own, whichever the pods name."""
        context, karpenter = self._context, isinstance(rules, KarpenterRules)
        start = self._without_pending if karpenter else self._without_expendable
        sandbox = Sandbox(start, context.engine_without_preemption, context.now, context.seed)
        for pod in pods:
            known = context.engine.has_profile(pod)
            spec = pod.spec if known else replace(pod.spec, scheduler_name=DEFAULT_SCHEDULER)
            sandbox.recreate(pod, spec)
        take_out(sandbox, node.name)
        if karpenter:
            found = consolidate(sandbox, node, list(sandbox.state.waiting.values()))
            return [*found.holds, *_refusals(sandbox, node, found.refused)], found.replacement
        simulation = settle(sandbox)
        stuck = (key for key in simulation.unschedulable if key not in sandbox.refused)
        return [
            Hold("no room", f"no other node takes {g.members}: {g.cause}", "soft", g.pods[0])
            if not doubt_in(g.cause)
            else Hold(
                "unknown", f"kscheduler cannot place {g.members}: {doubt_in(g.cause)}", "doubt"
            )
            for g in grouped(causes(simulation, stuck), there=True)
        ], None

    @cached_property
    def _without_pending(self) -> ClusterState:
        return _without(self._context.state, self._context.state.waiting)

    @cached_property
    def _without_expendable(self) -> ClusterState:
        placed = (info.key for info in self._without_pending.pods if is_expendable(info.pod))
        return _without(self._without_pending, placed)


def take_out(sandbox: Sandbox, node: str) -> None:
    """Removes a node, and the pods that are still on it. No controller makes those again."""
    for pod in sandbox.pods_on(node):
        sandbox.remove(pod)
    remove_nodes(sandbox, node)


def _without(state: ClusterState, pods: Iterable[str]) -> ClusterState:
    fork = state.fork()
    for key in list(pods):
        fork.apply(Delete(Pod, key))
    return fork


def _refusals(sandbox: Sandbox, node: Node, refused: dict[str, list[Obstacle]]) -> Iterator[Hold]:
    def cause(obstacles: list[Obstacle]) -> str:
        if unknown := [each for each in obstacles if each.kind == "unknown"]:
            return f"and {unknown_clause(unknown)}"
        own = [each for each in obstacles if each.pool == node.pool]
        return f"nor would a new one ({refusal_clause(own or obstacles)})"

    stuck = [(sandbox.state.waiting[key], cause(each)) for key, each in refused.items()]
    for group in grouped(stuck):
        force: Force = "doubt" if group.cause.startswith("and ") else "soft"
        why = f"no other node takes {group.members}, {group.cause}"
        yield Hold("no room", why, force, group.pods[0])


def _in_the_way_of_a_drain(rules: ScaleDownRules, node: Node) -> list[Hold]:
    if isinstance(rules, KarpenterRules):
        return list(rules.pod_holds(node))
    return [hold for pod in rules.movable(node) for hold in rules.pdb_holds(pod)]


def _leaving(autoscaler: str, holds: list[Hold]) -> tuple[Outcome, str]:
    waits = f", but the drain waits: {holds[0].why}" if holds else ""
    return "leaving", f"{autoscaler} is removing it{waits}."


def _verdict(
    rules: ScaleDownRules, node: Node, holds: list[Hold], pods: int, replacement: Offer | None
) -> tuple[Outcome, str]:
    name, first = rules.autoscaler, next(iter(holds), None)
    others = len(holds[1:])
    more = f" There {'are' if others > 1 else 'is'} {counted(others, 'more reason')}." * (
        others > 0
    )
    if first and first.force == "doubt":
        return "not judged", f"{name} may or may not keep it: {first.why}."
    if first and first.force != "passing":
        return "stays", f"{name} keeps it: {first.why}.{more}"
    if replacement:
        kind = f"{replacement.type.name} ({replacement.capacity_type})"
        plan = f"replace it with a cheaper {kind}, at a price of {money(replacement.price or 0)}"
    else:
        when = f" {rules.wait(node)}" if isinstance(rules, ClusterAutoscalerRules) else ""
        fit = f"its {counted(pods, 'pod')} would fit on other nodes" if pods else "it is empty"
        plan = f"remove it{when}, as {fit}"
    if first:
        return "waits", f"{name} keeps it for now: {first.why}. It should then {plan}."
    return "replaced" if replacement else "removed", f"{NOTHING_KEEPS_IT} {name} should {plan}."
