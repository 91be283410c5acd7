"""Says why a node plan leaves pods without a node, or what kind of node they would need."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.analysis.capacity.node_plan import NeededNode
from scheduler_core.analysis.capacity.offers import NodeOffer
from scheduler_core.analysis.capacity.packing import templates_of
from scheduler_core.analysis.capacity.trials import StuckPods, Trials, causes, doubt_in, grouped
from scheduler_core.analysis.pod_forecast import nearest_first
from scheduler_core.controllers.autoscalers import has_autoscaler, scale_up
from scheduler_core.controllers.autoscalers.common.plan import Obstacle
from scheduler_core.explain import Explanation, ExplanationContext
from scheduler_core.explain.rejections import blockers_of
from scheduler_core.model.karpenter import NodePool
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_spec import equivalence_key
from scheduler_core.model.text import listed
from scheduler_core.simulate.launches import refusal_clause, unknown_clause
from scheduler_core.simulate.packing import Packing, TemplateNodes
from scheduler_core.simulate.simulation import Simulation, left_to_its_scheduler


class LeftOver(NamedTuple):
    unhelped: list[StuckPods]
    needed: list[NeededNode]
    doubted: list[StuckPods]
    """Those that were not judged."""

    @property
    def pods(self) -> int:
        groups = *self.unhelped, *self.doubted, *(each.group for each in self.needed)
        return sum(len(group.pods) for group in groups)


def left_over(
    trials: Trials, after: Simulation, stuck: list[str], offers: list[NodeOffer], *, by_pools: bool
) -> LeftOver:
    """`by_pools` is false if the offers are the user's own, so that the pools have no say."""
    if not stuck:
        return LeftOver([], [], [])
    templates, found = templates_of(trials, after.state, offers), causes(after, stuck)
    existing = {pod.key for pod, _ in found if after.state.waiting.get(pod.key) is pod}
    examples = {equivalence_key(pod): pod for pod, _ in found if pod.key in existing}
    obstacles = _obstacles(trials, after, list(examples.values())) if by_pools else {}
    why, unknown = dict[bytes, str](), dict[str, list[Obstacle]]()
    for key, pod in examples.items():
        own = [each for each in obstacles.get(pod.key, ()) if each.pool]
        why[key] = _why_no_node(templates, pod)
        if not why[key] and (missing := [each for each in own if each.kind == "unknown"]):
            why[key] = unknown_clause(missing)
            unknown[why[key]] = missing
        why[key] = why[key] or _why_no_offer(templates, pod, own)
    groups = grouped(
        (pod, (pod.key in existing and why[equivalence_key(pod)]) or cause) for pod, cause in found
    )
    needed = [
        NeededNode(group, list(dict.fromkeys(each.pool for each in missing)), missing[0].why)
        for group in groups
        if (missing := unknown.get(group.cause, []))
    ]
    rest = [group for group in groups if group.cause not in unknown]
    doubted = [group for group in rest if doubt_in(group.cause)]
    return LeftOver([group for group in rest if group not in doubted], needed, doubted)


def _obstacles(trials: Trials, after: Simulation, pods: list[Pod]) -> dict[str, list[Obstacle]]:
    """Why no pool has a node for each pod. Limits can be raised, so they are left out."""
    if not has_autoscaler(after.state):
        return {}
    sandbox = trials.sandbox(after.state)
    sandbox.closed_zones |= after.sandbox.closed_zones
    for pool in list(sandbox.state.objects.of(NodePool).values()):
        sandbox.put(replace(pool, spec=replace(pool.spec, limits={})))
    judged = [pod for pod in pods if not pod.is_daemon and sandbox.engine.has_profile(pod)]
    return scale_up(sandbox, judged, partial(Packing.beside, sandbox)).refused


def _why_no_node(templates: TemplateNodes[NodeOffer], pod: Pod) -> str:
    """Why no kind of node could help. Empty if some kind might."""
    if not templates.sandbox.engine.has_profile(pod):
        other = f"its scheduler, {pod.scheduler_name}, has no profile here"
        return left_to_its_scheduler(pod, templates.sandbox) or other
    if pod.is_daemon:
        return "a DaemonSet's pod can only run on its own node"
    decision = templates.decide(pod)
    if decision.blockers and decision.blockers[0].stage in ("PreEnqueue", "PreFilter", "Error"):
        return Explanation(decision, ExplanationContext("simulated")).cause
    return ""


def _why_no_offer(templates: TemplateNodes[NodeOffer], pod: Pod, pools: Sequence[Obstacle]) -> str:
    """Why the closest matching new node rejects the pod. Empty if there is none."""
    decision = templates.decide(pod)
    against = {offer: blockers_of(decision, templates.row(offer)) for offer in templates.nodes}
    # A NodePool's offers are only those that suit some pod, so it has to speak for itself.
    telling = any(each.autoscaler == "Karpenter" or each.kind == "limit" for each in pools)
    # A rule about other pods is told better by the engine, which has them where the plan puts them.
    if telling and all(against.values()) and all(each.kind != "topology" for each in pools):
        return f"no pool can help. {refusal_clause(nearest_first(pools))}"
    if not against:
        return ""
    tally = Counter(blocker.caption for blockers in against.values() for blocker in blockers)
    everywhere = {caption for caption, offers in tally.items() if offers == len(against)}

    def distance(offer: NodeOffer) -> tuple[bool, int, float]:
        """Nodes that the pod selects rank first, whatever else is wrong with them."""
        unwanted = any(blocker.plugin == "NodeAffinity" for blocker in against[offer])
        return unwanted, len(against[offer]), -offer.price

    nearest = min(against, key=distance)
    if not against[nearest]:
        return f"a new {nearest} would take it, but no plan that was tried gets it a place"
    if shared := [blocker for blocker in against[nearest] if blocker.caption in everywhere]:
        return f"on every new node: {shared[0].caption}"
    captions = listed((blocker.caption for blocker in against[nearest]), 2)
    return f"on a new {nearest}, which comes nearest: {captions}"
