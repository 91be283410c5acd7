"""NodeResourcesFit: whether a node has room for the pod's requests, and how much is left."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from scheduler_core.framework.cycle import Cycle, PodBatch
from scheduler_core.framework.events import ClusterEvent
from scheduler_core.framework.plugin import Args, Filter, PreFilter, PreScore, Score
from scheduler_core.framework.results import Blocker, Cause, Scores
from scheduler_core.model.errors import InputError
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.quantity import PODS, format_amount, is_extended, resource_title
from scheduler_core.model.requests import Amounts, incoming_score_requests
from scheduler_core.plugins.node_resources_fit.strategy import Scorer, ScoringStrategy
from scheduler_core.plugins.node_resources_fit.wording import no_room, no_slot
from scheduler_core.state.arrays import Ints, Mask
from scheduler_core.versions.quirks import Quirk

TOO_MANY_PODS = Cause("Too many pods", "no free pod slot", joint=True)


class FitArgs(Args, frozen=True):
    ignored_resources: tuple[str, ...] = ()
    ignored_resource_groups: tuple[str, ...] = ()
    scoring_strategy: ScoringStrategy = ScoringStrategy("LeastAllocated")


@dataclass(frozen=True)
class Usage:
    pods: Ints
    requested: Mapping[str, Ints]
    """Only the resources that are to be checked."""


class NodeResourcesFit(PreFilter, Filter, PreScore, Score):
    args_type = FitArgs
    score_needs_pre_score = False
    wakes_on = (Node, Pod)

    def __init__(self, args: FitArgs) -> None:
        super().__init__(args)
        for index, group in enumerate(args.ignored_resource_groups):
            if "/" in group:
                raise InputError("must not contain '/'", field=f"ignoredResourceGroups[{index}]")
        try:
            self._scorer = Scorer(args.scoring_strategy)
        except InputError as error:
            raise error.within(field="scoringStrategy") from None
        self.purpose = self._scorer.purpose

    def may_help(self, pod: Pod, event: ClusterEvent) -> bool:
        return event.pod_left or event.pod_resized or (event.node_changed and event.new is not None)

    def pre_filter(self, cycle: Cycle) -> Usage:
        requested = {
            resource: cycle.pods.requested(resource)
            for resource, amount in cycle.info.requests.items()
            if amount and not self._ignores(resource)
        }
        return Usage(cycle.pods.per_node, requested)

    def recount(self, cycle: Cycle, data: Usage, batch: PodBatch, sign: int) -> Usage:
        requested = {r: used + sign * batch.requested(r) for r, used in data.requested.items()}
        return Usage(data.pods + sign * batch.size(), requested)

    def filter(self, cycle: Cycle, data: Usage, nodes: Mask) -> list[Blocker]:
        full = data.pods >= cycle.nodes.allocatable(PODS)
        blockers = [Blocker(TOO_MANY_PODS, full, (), partial(no_slot, cycle, data.pods))]
        for resource, used in data.requested.items():
            need, allocatable = cycle.info.requests[resource], cycle.nodes.allocatable(resource)
            short = allocatable - used < need
            if not short.any():
                continue
            too_small = allocatable < need
            facts = (resource_title(resource), format_amount(resource, need))
            detail = partial(no_room, cycle, resource, used)
            for caption, unresolvable, mask in (
                ("not enough free {} (needs {})", False, short & ~too_small),
                ("too little {} even if empty (needs {})", True, too_small & (allocatable > 0)),
                ("no {} at all (needs {})", True, allocatable == 0),
            ):
                cause = Cause(f"Insufficient {resource}", caption, unresolvable, joint=True)
                blockers.append(Blocker(cause, mask, facts, detail))
        return blockers

    def pre_score(self, cycle: Cycle, nodes: Mask) -> Amounts:
        pod_level = cycle.pod.spec.resources
        if pod_level and pod_level.requests and cycle.mirrors(Quirk.POD_LEVEL_REQUESTS_UNSCORED):
            return incoming_score_requests(cycle.pod)
        return cycle.info.score_requests

    def score(self, cycle: Cycle, data: Amounts, nodes: Mask) -> Scores:
        return self._scorer.score(cycle, data)

    def _ignores(self, resource: str) -> bool:
        return is_extended(resource) and (
            resource in self.args.ignored_resources
            or resource.partition("/")[0] in self.args.ignored_resource_groups
        )
