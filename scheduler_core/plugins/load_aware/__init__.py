"""LoadAware: keeps pods off nodes that are measured to be hot, and prefers the cool ones."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from scheduler_core.plugin_api import (
    MAX_SCORE,
    MEASURED,
    NODE_EXPIRY_SECONDS,
    Args,
    Blocker,
    Cause,
    ClusterEvent,
    Cycle,
    Filter,
    InputError,
    Ints,
    Mask,
    Node,
    NodeMetrics,
    Pod,
    PodBatch,
    PreFilter,
    Score,
    Scores,
    resource_title,
)
from scheduler_core.plugins.load_aware.load import Load

Percents = dict[str, Annotated[int, Meta(ge=0, le=100)]]

_THRESHOLDS = {"cpu": 65, "memory": 95}
_WEIGHTS = {"cpu": 1, "memory": 1}
_FACTORS = {"cpu": 85, "memory": 70}
_MAX_REMEMBERED = 2048


class LoadAwareArgs(Args, frozen=True):
    """A resource that is left out keeps its default."""

    usage_thresholds: Percents = {}
    resource_weights: Percents = {}
    estimated_scaling_factors: Percents = {}
    node_metric_expiration_seconds: Annotated[int, Meta(ge=1, le=2**31)] = NODE_EXPIRY_SECONDS


class _Refusal(NamedTuple):
    """What it takes to tell, without a state, whether a new sample could let a pod in."""

    row: Mapping[str, int]
    hot: Mask
    allocatable: Mapping[str, Ints]
    incoming: Mapping[str, int]


class LoadAware(PreFilter, Filter, Score):
    args_type = LoadAwareArgs
    filter_needs_pre_filter = False
    wakes_on = (Node, Pod, NodeMetrics)
    purpose = "nodes with little load"

    def __init__(self, args: LoadAwareArgs) -> None:
        super().__init__(args)
        thresholds = _over(_THRESHOLDS, args.usage_thresholds, "usageThresholds")
        weights = _over(_WEIGHTS, args.resource_weights, "resourceWeights")
        self._thresholds = {resource: most for resource, most in thresholds.items() if most}
        self._weights = {resource: weight for resource, weight in weights.items() if weight}
        if not self._weights:
            raise InputError("must not all be 0", field="resourceWeights")
        self._factors = _over(_FACTORS, args.estimated_scaling_factors, "estimatedScalingFactors")
        self._expiry_seconds = args.node_metric_expiration_seconds
        # Only a hint for `may_help`. No decision reads it.
        self._refusals: dict[str, _Refusal] = {}

    def may_help(self, pod: Pod, event: ClusterEvent) -> bool:
        if event.kind is not NodeMetrics:
            return event.pod_left or event.pod_resized or event.node_changed
        old, new, refusal = event.old, event.new, self._refusals.get(pod.key)
        sample = new or old
        if refusal is None or sample is None:
            return True
        row = refusal.row.get(sample.name)
        if row is None or not refusal.hot[row]:
            return False
        if not (isinstance(new, NodeMetrics) and new.timestamp):
            return True
        if isinstance(old, NodeMetrics) and old.age_seconds(new.timestamp) <= 0:
            return True  # A sample that is no newer is told of because it has expired.
        for resource, percent in self._thresholds.items():
            limit = int(refusal.allocatable[resource][row]) * percent // 100
            if limit and new.used(resource) + min(refusal.incoming[resource], limit // 2) > limit:
                return False
        return True

    def pre_filter(self, cycle: Cycle) -> Load | None:
        if not self._thresholds or _has_no_choice(cycle.pod):
            return None
        load = self._load(cycle)
        return load if load.measured.any() else None

    def add_pods(self, cycle: Cycle, data: Load, batch: PodBatch) -> Load:
        return data.adding(batch)

    def filter(self, cycle: Cycle, data: Load, nodes: Mask) -> list[Blocker]:
        """Where there is no fresh sample, NodeResourcesFit's check of requests is all there is."""
        judged = data.measured
        if cycle.nominated_node:
            # Its victims are gone for its sake, though the sample still has their use.
            judged = judged & ~cycle.nodes.named([cycle.nominated_node])
        blockers = []
        for resource, percent in self._thresholds.items():
            limit = cycle.nodes.allocatable(resource) * percent // 100
            # Counted in full, a large pod would be too much for an idle node.
            incoming = np.minimum(data.incoming(resource), limit // 2)
            hot = judged & (limit > 0) & (data.present(resource) + incoming > limit)
            if hot.any():
                reason = f"node(s) {resource} usage exceeds the threshold"
                cause = Cause(reason, "{} use would be above {}%", unresolvable=True)
                detail = partial(_too_hot, data, resource, incoming, percent)
                blockers.append(Blocker(cause, hot, (resource_title(resource), percent), detail))
        if blockers and not cycle.thorough:
            self._remember(data, blockers)
        return blockers

    def score(self, cycle: Cycle, data: None, nodes: Mask) -> Scores:
        load, total = self._load(cycle), cycle.nodes.zeros
        for resource, weight in self._weights.items():
            room = cycle.nodes.allocatable(resource)
            free = np.maximum(room - load.present(resource) - load.incoming(resource), 0)
            total = total + weight * (free * MAX_SCORE // np.maximum(room, 1))

        def detail(row: int) -> str:
            parts = [load.account(r, row, load.incoming(r)) for r in self._weights]
            return "; ".join([*parts, load.source(row)])

        return Scores(total // sum(self._weights.values()), detail)

    def _load(self, cycle: Cycle) -> Load:
        load = Load.of(cycle, self._factors, self._expiry_seconds)
        if not (load.measured.all() or any(each.plugin == self.name for each in cycle.reports)):
            cycle.report(self.name, "Judged by requests", load.fallback())
        return load

    def _remember(self, load: Load, blockers: list[Blocker]) -> None:
        nodes, key = load.cycle.nodes, load.cycle.info.key
        hot = np.logical_or.reduce([blocker.nodes for blocker in blockers])
        # Filters run again without the nominated pods, and find fewer nodes.
        if load is load.cycle.data.get(self.name) and load.cycle.state.nominations:
            hot = hot | nodes.named(load.cycle.state.nominations.values())
        if len(self._refusals) >= _MAX_REMEMBERED:
            self._refusals.clear()
        self._refusals[key] = _Refusal(
            nodes.row,
            hot,
            {resource: nodes.allocatable(resource) for resource in self._thresholds},
            {resource: load.incoming(resource) for resource in self._thresholds},
        )


def _over(defaults: dict[str, int], given: dict[str, int], field: str) -> dict[str, int]:
    for resource in given:
        if resource not in MEASURED:
            problem = "is not measured: metrics.k8s.io has only cpu and memory"
            raise InputError(problem, field=f"{field}.{resource}")
    return defaults | given


def _has_no_choice(pod: Pod) -> bool:
    """A DaemonSet's pod, or any other that is made for one node, has no cooler one to go to."""
    affinity = pod.spec.affinity
    if pod.spec.node_name or pod.is_daemon:
        return True
    required = affinity and affinity.node_affinity and affinity.node_affinity.required
    terms = required.node_selector_terms if required else ()
    return len(terms) == 1 and any(rule.operator == "In" for rule in terms[0].match_fields)


def _too_hot(load: Load, resource: str, incoming: Ints, percent: int, row: int) -> str:
    counted = int(incoming[row])
    capped = ", which counts for half the threshold at most" * (counted < load.incoming(resource))
    figures = load.account(resource, row, counted).removesuffix(")")
    return f"{figures}{capped}), above the threshold of {percent}%; {load.source(row)}"
