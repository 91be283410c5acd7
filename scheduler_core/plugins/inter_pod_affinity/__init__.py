"""InterPodAffinity: places a pod near some pods, and away from others."""

from typing import Annotated

from msgspec import Meta

from scheduler_core.framework.cycle import Cycle, PodBatch
from scheduler_core.framework.events import ClusterEvent
from scheduler_core.framework.plugin import Args, Filter, PreFilter, PreScore, Score
from scheduler_core.framework.results import Blocker, Scores
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.policy import Namespace
from scheduler_core.model.selectors import matches
from scheduler_core.plugins.inter_pod_affinity import filtering, scoring
from scheduler_core.state.arrays import Ints, Mask
from scheduler_core.state.pod_info import AffinityTerm, terms_of


class InterPodAffinityArgs(Args, frozen=True):
    hard_pod_affinity_weight: Annotated[int, Meta(ge=0, le=100)] = 1
    ignore_preferred_terms_of_existing_pods: bool = False


class InterPodAffinity(PreFilter, Filter, PreScore, Score):
    args_type = InterPodAffinityArgs
    purpose = "nodes near the pods it should be with, and away from those it should avoid"
    wakes_on = (Node, Pod, Namespace)

    def may_help(self, pod: Pod, event: ClusterEvent) -> bool:
        if event.kind is not Pod:
            return event.kind is Namespace or event.node_changed
        before = event.placed_before
        for other in event.moved_pods:
            # A newcomer can only satisfy affinity. Any rule can be eased by a pod that goes.
            own = [term for term in terms_of(pod) if other is before or not term.anti]
            theirs = [term for term in terms_of(other) if other is before and term.anti]
            if _any_selects(own, other) or _any_selects(theirs, pod):
                return True
        return False

    def pre_filter(self, cycle: Cycle) -> filtering.AffinityState | None:
        return filtering.pre_filter_state(cycle)

    def recount(
        self, cycle: Cycle, data: filtering.AffinityState, batch: PodBatch, sign: int
    ) -> filtering.AffinityState:
        return filtering.recounted(cycle, data, batch, sign)

    def filter(self, cycle: Cycle, data: filtering.AffinityState, nodes: Mask) -> list[Blocker]:
        return filtering.blockers(cycle, data)

    def pre_score(self, cycle: Cycle, nodes: Mask) -> list[scoring.WeightedTerm] | None:
        has_preferences = any(term.weight for term in cycle.info.terms)
        if self.args.ignore_preferred_terms_of_existing_pods and not has_preferences:
            return None
        return scoring.terms_to_score(cycle, self.args.hard_pod_affinity_weight) or None

    def score(self, cycle: Cycle, data: list[scoring.WeightedTerm], nodes: Mask) -> Scores:
        return scoring.score(cycle, data, nodes)

    def normalize(self, cycle: Cycle, raw: Ints) -> Ints:
        return scoring.normalize(raw)


def _any_selects(terms: list[AffinityTerm], pod: Pod) -> bool:
    return any(
        not term.weight
        and term.selector is not None
        and matches(term.selector, pod.metadata.labels)
        for term in terms
    )
