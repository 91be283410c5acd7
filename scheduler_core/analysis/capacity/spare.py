"""Finds nodes that could all be drained together, without stranding a pod."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from scheduler_core.analysis.capacity.answer import Answer, concluded, scenario_result
from scheduler_core.analysis.capacity.obstructions import Obstruction
from scheduler_core.analysis.capacity.offers import Price, listed_price
from scheduler_core.analysis.capacity.scale_down import NOTHING_KEEPS_IT, ScaleDown, ScaleDownCheck
from scheduler_core.analysis.capacity.spare_search import Depth, Rehearse, SpareSearch
from scheduler_core.analysis.capacity.trials import Trials, doubt_in
from scheduler_core.analysis.capacity.zone_losses import ZoneLosses, zones_of
from scheduler_core.controllers.autoscalers.cluster_autoscaler.scale_down import ASSUMED_FLAGS
from scheduler_core.controllers.autoscalers.common.catalog import catalog_of
from scheduler_core.controllers.node_lifecycle import is_control_plane, why_unfit
from scheduler_core.disruption.check import DO_NOT_DISRUPT, SCALE_DOWN_DISABLED, Reason
from scheduler_core.framework.config import ConfigStruct
from scheduler_core.model.errors import InputError
from scheduler_core.model.instance_types import InstanceTypes, size_price
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.quantity import CPU, MEMORY, format_amount
from scheduler_core.model.requests import amounts_of
from scheduler_core.model.text import counted, listed, money
from scheduler_core.model.workloads import workload_of
from scheduler_core.simulate.measures import GPU, NodeResult, NodeUse, ResultStruct, node_uses
from scheduler_core.simulate.outcome import Unjudged
from scheduler_core.simulate.sandbox import is_static_or_daemon
from scheduler_core.simulate.scenario import Scenario, Step, to_document
from scheduler_core.state import ClusterState


class SpareQuestion(ConfigStruct, frozen=True):
    ignore_zones: bool = False
    """Whether the cluster may be left less able to lose a zone."""
    prices: dict[str, Price] = {}
    """As for `nodes`. They come before those of the instance types."""


class DrainMove(ResultStruct, frozen=True):
    pod: str
    to: str | None
    """None for a pod that is deleted for good, as its annotation or its autoscaler allows."""


class SpareNode(NodeResult, frozen=True):
    moves: list[DrainMove]
    price: float | None = None
    scale_down: ScaleDown | None = None
    losses: list[str] = []
    """What a drain destroys, and the node's autoscaler would too."""

    @property
    def targets(self) -> str:
        tally = Counter(move.to or "deleted" for move in self.moves).most_common()
        return listed(f"{node} ({pods})" for node, pods in tally)


class KeptNode(NodeResult, frozen=True):
    reason: str
    """`control plane`, `down`, `new`, `zone`, `not replaced`, `unproven`, or a `HoldReason`."""
    why: str
    price: float | None = None
    scale_down: ScaleDown | None = None

    @property
    def autoscaler_adds(self) -> str:
        """Its autoscaler's verdict, unless that only repeats `why`."""
        found = self.scale_down
        if found is None or found.outcome == "unmanaged" or self.why in found.verdict:
            return ""
        if self.reason == "no room" and found.outcome in ("removed", "waits"):
            # The room that it counts on may be that of the spare nodes.
            return "Judged alone, " + found.verdict.removeprefix(NOTHING_KEEPS_IT).lstrip()
        return found.verdict.replace(NOTHING_KEEPS_IT, "Even so,")


class Spare(Answer, frozen=True):
    """The nodes that could be drained, and why each of the others could not."""

    spare: list[SpareNode]
    kept: list[KeptNode]
    freed: dict[str, str]
    """The allocatable of the spare nodes."""
    scenario: dict[str, Any] | None
    orders: int = 1
    """In how many orders of events the drain of them all was tried. It worked in each."""
    saving: float | None = None
    """What the spare nodes that have a price cost."""
    cost: float | None = None
    """What all nodes that have a price cost."""
    zones: list[str] = []
    """The zones whose loss would strand no more pods without the spare nodes than with them."""


def find_spare(given: Trials, question: SpareQuestion | None = None) -> Spare:
    """Greedy: the costliest node first, or the emptiest. Raises InputError."""
    trials, after = given.after_scenario()
    new_nodes = after.new_nodes if after else []
    answer = _Finder(trials, question or SpareQuestion(), new_nodes=new_nodes).answer()
    if answer.spare:
        steps = *given.scenario.steps, Step(drain=tuple(node.node for node in answer.spare))
        whole = replace(given.scenario, name="Drain the spare nodes", steps=steps)
        answer = replace(answer, scenario=to_document(whole))
        # The search saw one of the ways in which the scenario may leave the pods.
        if after and not after.fails and (flaw := _flaw(given, whole, len(new_nodes))):
            verdict = f"{answer.verdict} But the scenario may end otherwise. {flaw}"
            answer = replace(answer, verdict=verdict, ok=False)
    return concluded(answer, (), after)


def _flaw(given: Trials, whole: Scenario, new_nodes: int) -> str:
    """The scenario may launch nodes for its own sake, but the drain must not need any more."""
    proof = given.rehearse(whole)
    if proof.outcome.fails:
        return proof.verdict
    more = len(scenario_result(whole, proof).new_nodes) - new_nodes
    return f"The autoscaler would then launch {counted(more, 'more node')}." * (more > 0)


def spare_names(
    trials: Trials,
    question: SpareQuestion,
    depth: Depth,
    first: Sequence[str] = (),
    rehearse: Rehearse | None = None,
) -> list[str]:
    """The spare nodes alone, as they were found, beginning with `first`. Raises InputError."""
    return _Finder(trials, question, depth, first, rehearse=rehearse).names


def node_prices(state: ClusterState, listed_prices: dict[str, float]) -> dict[str, float]:
    """For the nodes that have one. Raises InputError."""
    catalog = catalog_of(state) if state.objects.of(InstanceTypes) else None
    nodes = state.nodes.objects
    found = {node.name: listed_price(node, listed_prices) for node in nodes if listed_prices}
    if found and not any(found.values()):
        pools = listed(sorted({node.pool for node in nodes} - {""}), 8)
        problem = "has no price for any of the cluster's nodes"
        raise InputError(problem + f", whose pools are {pools}" * bool(pools), field="prices")
    found |= {n.name: catalog.price_of(n) for n in nodes if catalog and not found.get(n.name)}
    return {name: price for name, price in found.items() if price is not None}


def total_of(prices: Mapping[str, float], nodes: Collection[str]) -> float:
    return round(sum(prices.get(name, 0.0) for name in nodes), 9)


class _Finder:
    def __init__(
        self,
        trials: Trials,
        question: SpareQuestion,
        depth: Depth = "reasons",
        first: Sequence[str] = (),
        new_nodes: Collection[str] = (),
        rehearse: Rehearse | None = None,
    ) -> None:
        self._trials, self._autoscalers = trials, ScaleDownCheck(trials)
        self._nodes = nodes = trials.settled.objects.of(Node)
        self._prices = prices = node_prices(trials.state, question.prices)
        self._uses = node_uses(trials.settled)
        kept = {u.name: why for u in self._uses if (why := self._protection(nodes[u.name]))}
        for name in new_nodes:
            # In another order of events it may not be launched, and a drain could not name it.
            if self._autoscalers.rules_for(nodes[name]):
                kept[name] = "new", "the scenario has only just added it to an autoscaled pool"
        candidates = [use for use in self._uses if use.name not in kept]
        zones = zones_of(trials.state) if candidates and not question.ignore_zones else []
        self._zones = zones if len(zones) > 1 else []
        floors = {
            name: floor
            for name, node in nodes.items()
            if (rules := self._autoscalers.rules_for(node)) and (floor := rules.floor(node))
        }
        search = SpareSearch(trials, ZoneLosses(trials, self._zones), floors, depth)
        rankings = self._rankings(candidates, set(first))
        search.run(rankings, lambda names: total_of(prices, names), rehearse)
        self._kept, self._orders = kept | search.kept, search.orders or 1
        self._only_for_a_zone, self._may_go = search.only_for_a_zone, search.may_go
        self.names = search.spare
        self.moves: dict[str, list[DrainMove]] = {name: [] for name in sorted(self.names)}
        if together := search.proof:
            for key, node in together.placements.items():
                if (source := together.origin(key).node) in self.moves:
                    self.moves[source].append(DrainMove(key, node))
            for key in together.lost:
                # A Pending pod has no origin, but may have got a node on which it cannot start.
                source = together.origin(key).node or together.pod(key).spec.node_name
                self.moves[source].append(DrainMove(key, None))

    def answer(self) -> Spare:
        prices, moves = self._prices, self.moves
        free, spare, kept = list[NodeUse](), list[SpareNode](), list[KeptNode]()
        for use in sorted(self._uses, key=lambda use: use.name):
            self._trials.check_cancelled()
            node, place = self._nodes[use.name], (use.name, use.zone, use.pool)
            facts = prices.get(use.name), self._autoscalers.judge(node, thorough=False)
            if use.name in moves:
                free.append(use)
                spare.append(SpareNode(*place, moves[use.name], *facts, list(self._losses(node))))
            else:
                kept.append(KeptNode(*place, *self._kept[use.name], *facts))
        totals = {r: sum(use.allocatable[r] for use in free) for r in (CPU, MEMORY, GPU)}
        unjudged = [node for node in kept if node.reason == "unknown" or doubt_in(node.why)]
        verdict = _verdict(spare, len(self._uses), self._may_go, for_zones=self._only_for_a_zone)
        return Spare(
            verdict + self._in_money() + _of_unjudged(unjudged),
            bool(spare),
            spare,
            kept,
            {r: format_amount(r, total, 1) for r, total in totals.items() if total},
            None,
            self._orders,
            total_of(prices, moves) if prices else None,
            total_of(prices, prices) if prices else None,
            self._zones,
            doubtful=bool(unjudged) and not spare,
            not_judged=[Unjudged(f"Node/{node.node}", node.why) for node in unjudged if not spare],
            notes=[*self._trials.notes(), *_assumptions([*spare, *kept])],
        )

    def _rankings(self, uses: list[NodeUse], first: set[str]) -> list[list[str]]:
        """A large node saves the most, but a small one may save more for the room that it takes."""
        nodes, prices = self._nodes, self._prices
        names = [use.name for use in sorted(uses, key=_load)]
        sizes = {n: size_price(amounts_of(nodes[n].status.allocatable)) or 1 for n in prices}
        by_price = sorted(names, key=lambda name: -prices.get(name, 0))
        by_room = sorted(by_price, key=lambda n: -round(prices.get(n, 0) / sizes.get(n, 1), 9))
        found = [
            sorted(each, key=lambda n: (n not in first, not why_unfit(nodes[n])))
            for each in (by_price, by_room)
        ]
        return found[: 1 if found[0] == found[1] else 2]

    def _protection(self, node: Node) -> Obstruction | None:
        """Why a node cannot be drained, however much room the others have."""
        check = self._trials.disruption
        if is_control_plane(node):
            return "control plane", "it runs the control plane"
        if not node.ready:
            return "down", "it is not ready, so a drain could not stop its pods"
        for hold in self._autoscalers.holds(node):
            if hold.force == "firm":
                return hold.reason, hold.why
        for mark in (DO_NOT_DISRUPT, SCALE_DOWN_DISABLED):
            if node.metadata.annotations.get(mark) == "true":
                return "annotation", f"it has {mark}"
        pods, overridden = self._pods_on(node), self._overridden(node)
        for pod in pods:
            if is_static_or_daemon(pod):
                if check.is_marked_do_not_disrupt(pod) and not pod.terminating:
                    return "annotation", f"{pod.key} has {DO_NOT_DISRUPT}"
            elif objection := check.objection(pod, self._accepted(pod) | overridden, pods):
                return objection.reason, objection.about(pod)
        return None

    def _accepted(self, pod: Pod) -> set[Reason]:
        """A system-critical pod under a PDB, such as CoreDNS, moves like any other."""
        accepts = self._trials.accepts(workload_of(pod)[0])
        return {"critical", "controller"} if accepts else {"critical"}

    def _overridden(self, node: Node) -> frozenset[Reason]:
        """A pod is not protected from a drain that its node's autoscaler is free to make."""
        rules, holds = self._autoscalers.rules_for(node), self._autoscalers.holds(node)
        free = rules and all(hold.force == "passing" for hold in holds)
        return rules.overrides if rules and free else frozenset()

    def _losses(self, node: Node) -> Iterator[str]:
        for pod in self._pods_on(node) if self._overridden(node) else ():
            accepted: set[Reason] = {*self._accepted(pod), "system pod"}
            if not is_static_or_daemon(pod) and (
                objection := self._trials.disruption.objection(pod, accepted)
            ):
                yield objection.about(pod)

    def _pods_on(self, node: Node) -> list[Pod]:
        infos = self._trials.state.pods.on_node(node.name)
        return sorted((info.pod for info in infos), key=lambda pod: pod.key)

    def _in_money(self) -> str:
        prices, unpriced = self._prices, [n for n in self.moves if n not in self._prices]
        if not (prices and self.moves):
            return ""
        if len(unpriced) == len(self.moves):
            return f" No price is known for {listed(unpriced)}."
        saving, cost = money(total_of(prices, self.moves)), money(total_of(prices, prices))
        every = "all nodes" if len(prices) == len(self._nodes) else "the nodes with a price"
        rest = f" No price is known for {listed(unpriced)}." * bool(unpriced)
        return f" That would save {saving} of the {cost} that {every} cost.{rest}"


def _load(use: NodeUse) -> tuple[float, str]:
    shares = (
        use.requested[r] / use.allocatable[r] for r in (CPU, MEMORY, GPU) if use.allocatable[r]
    )
    return max(shares, default=0), use.name


def _assumptions(nodes: list[SpareNode | KeptNode]) -> list[str]:
    """The notes that hold for a whole autoscaler."""
    names = {node.scale_down.autoscaler for node in nodes if node.scale_down}
    return [ASSUMED_FLAGS] * ("cluster-autoscaler" in names)


def _of_unjudged(kept: list[KeptNode]) -> str:
    """The spare nodes are proven all the same, so a doubt can only hide more."""
    if not kept:
        return ""
    stay = "stays" if len(kept) == 1 else "stay"
    return f" {counted(len(kept), 'node')} {stay} on a doubt. For {kept[0].node}: {kept[0].why}."


def _verdict(spare: list[SpareNode], nodes: int, may_go: int, *, for_zones: bool) -> str:
    if may_go and not spare:
        return (
            f"No node is proven to be spare. {may_go:,} of {nodes:,} may be, but the search "
            "ended before trying them together."
        ) + " To accept the risk of losing a zone, use --ignore-zones." * for_zones
    if for_zones and not spare:
        return (
            "No node could be emptied, as the loss of a zone would then strand more pods. "
            "To accept that risk, use --ignore-zones."
        )
    if not spare:
        return "No node could be emptied." if nodes else "There are no nodes."
    every = [move for node in spare for move in node.moves]
    moved = sum(move.to is not None for move in every)
    losing = sum(len(node.losses) for node in spare)
    fates = [f"{counted(moved, 'pod') if moved else 'no pod'} would move"]
    if deleted := len(every) - moved:
        marked = "" if losing else " marked safe to evict"
        fates.append(f"{counted(deleted, 'bare pod')}{marked} would be deleted")
    together = " together" if len(spare) > 1 else ""
    text = (
        f"{len(spare):,} of {counted(nodes, 'node')} could be emptied{together}: {listed(fates)}."
    )
    if losing:
        text += f" {counted(losing, 'pod')} would lose data or work, as the autoscaler allows."
    return text + " More may be able to go, as the search ended early." * bool(may_go)
