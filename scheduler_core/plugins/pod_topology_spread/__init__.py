"""PodTopologySpread: spreads a workload's pods over zones, nodes or any other label."""

from typing import Literal

from scheduler_core.framework.cycle import Cycle, PodBatch
from scheduler_core.framework.events import ClusterEvent
from scheduler_core.framework.plugin import Args, Filter, PreFilter, PreScore, Score
from scheduler_core.framework.results import Blocker, Scores
from scheduler_core.model.affinity import TopologySpreadConstraint
from scheduler_core.model.errors import InputError
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.selectors import matches
from scheduler_core.model.workloads import ReplicaSet, ReplicationController, Service, StatefulSet
from scheduler_core.plugins.pod_topology_spread import filtering, scoring
from scheduler_core.plugins.pod_topology_spread.constraints import SYSTEM_DEFAULTS, constraints_for
from scheduler_core.state.arrays import Ints, Mask


class SpreadArgs(Args, frozen=True):
    default_constraints: tuple[TopologySpreadConstraint, ...] = ()
    defaulting_type: Literal["System", "List"] = "System"


class PodTopologySpread(PreFilter, Filter, PreScore, Score):
    args_type = SpreadArgs
    purpose = "nodes and zones with fewer of the pod's siblings"
    wakes_on = (Node, Pod, Service, ReplicaSet, ReplicationController, StatefulSet)

    def __init__(self, args: SpreadArgs) -> None:
        super().__init__(args)
        _check(args)
        self._system = args.defaulting_type == "System"
        self._defaults = SYSTEM_DEFAULTS if self._system else args.default_constraints

    def may_help(self, pod: Pod, event: ClusterEvent) -> bool:
        own = pod.spec.topology_spread_constraints
        if event.kind is Node:
            return event.node_changed
        if event.kind is not Pod:
            return not own
        selectors = [c.label_selector.compiled() for c in own if c.label_selector] if own else [()]
        return any(
            other.namespace == pod.namespace and matches(selector, other.metadata.labels)
            for other in event.moved_pods
            for selector in selectors
        )

    def pre_filter(self, cycle: Cycle) -> list[filtering.SkewCounts] | None:
        constraints = constraints_for(cycle, self._defaults, "DoNotSchedule")
        return filtering.domain_counts(cycle, constraints) or None

    def recount(
        self, cycle: Cycle, data: list[filtering.SkewCounts], batch: PodBatch, sign: int
    ) -> list[filtering.SkewCounts]:
        return [filtering.recounted(cycle, spread, batch, sign) for spread in data]

    def filter(self, cycle: Cycle, data: list[filtering.SkewCounts], nodes: Mask) -> list[Blocker]:
        return [blocker for spread in data for blocker in filtering.blockers(cycle, spread)]

    def pre_score(self, cycle: Cycle, nodes: Mask) -> scoring.SoftConstraints | None:
        constraints = constraints_for(cycle, self._defaults, "ScheduleAnyway")
        system_default = self._system and not cycle.pod.spec.topology_spread_constraints
        return scoring.SoftConstraints(constraints, system_default) if constraints else None

    def score(self, cycle: Cycle, data: scoring.SoftConstraints, nodes: Mask) -> Scores:
        return scoring.score(cycle, data, nodes)

    def normalize(self, cycle: Cycle, raw: Ints) -> Ints:
        return scoring.normalize(raw)


def _check(args: SpreadArgs) -> None:
    if args.default_constraints and args.defaulting_type == "System":
        raise InputError("must be List when there are defaultConstraints", field="defaultingType")
    seen = set()
    for index, constraint in enumerate(args.default_constraints):
        field = f"defaultConstraints[{index}]"
        if constraint.label_selector:
            problem = "must be left out: it is derived from each pod's Services and controller"
            raise InputError(problem, field=f"{field}.labelSelector")
        if (pair := (constraint.topology_key, constraint.when_unsatisfiable)) in seen:
            raise InputError("repeats an earlier topologyKey and whenUnsatisfiable", field=field)
        seen.add(pair)
