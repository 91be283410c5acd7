"""LoadAware: filters out nodes whose measured usage is too high, and prefers less used ones."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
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
    counted,
    format_amount,
    listed,
    resource_title,
)
from scheduler_core.plugins.common.node_selectors import required_node_affinity


@dataclass(frozen=True)
class NodeLoad:
    """The estimated load of each node, from its sample or else from its pods' requests."""

    cycle: Cycle
    factors: Mapping[str, int]
    expiry_seconds: int
    measured: Mask
    """The nodes that have a fresh sample."""
    unsampled: Mapping[str, Ints]
    """The requests of the pods that a node's sample does not cover."""
    unsampled_pods: Ints

    def incoming(self, resource: str) -> int:
        return self.cycle.info.score_requests.get(resource, 0) * self.factors[resource] // 100

    def present(self, resource: str) -> Ints:
        """Each node's estimated usage without the incoming pod."""
        used = self.cycle.state.usage.used(resource)
        sampled = used + self._scaled(resource, self.unsampled[resource])
        if self.measured.all():
            return sampled
        requested = self._scaled(resource, self.cycle.pods.score_requested(resource))
        return np.where(self.measured, sampled, requested)

    def describe(self, resource: str, row: int, incoming: int) -> str:
        """`CPU 71% of 4 (2.4 measured + 0.3 for 2 pods not yet measured + 0.1 for this pod)`."""
        room, present = self.cycle.nodes.allocatable(resource)[row], self.present(resource)[row]
        if not room:
            return f"no {resource_title(resource)} is allocatable"
        if self.measured[row]:
            used = self.cycle.state.usage.used(resource)[row]
            terms = [(used, "measured")]
            if pods := int(self.unsampled_pods[row]):
                terms.append((present - used, f"for {counted(pods, 'pod')} not yet measured"))
        else:
            terms = [(present, "estimated from requests")]
        terms.append((incoming, "for this pod"))
        sums = " + ".join(f"{format_amount(resource, int(n))} {what}" for n, what in terms)
        # Rounded up, so that a node above a threshold never reads as being at it.
        percent = -(-100 * int(present + incoming) // int(room))
        whole = format_amount(resource, int(room))
        return f"{resource_title(resource)} {percent}% of {whole} ({sums})"

    def source(self, row: int) -> str:
        age = self.cycle.state.usage.ages(self.cycle.now)[row]
        if np.isinf(age):
            return "no usage sample, so requests are used"
        if self.measured[row]:
            return f"sampled {_age_text(age)} earlier"
        return f"its usage sample is stale ({_age_text(age)} old), so requests are used"

    def fallback(self) -> str:
        """The report that says which nodes are judged by requests, for lack of a sample."""
        names, rows = self.cycle.nodes.names, np.flatnonzero(~self.measured)
        ages = self.cycle.state.usage.ages(self.cycle.now)[rows]
        missing = np.isinf(ages)
        lack = "no usage sample"
        if not missing.all():
            lack += f" newer than {_age_text(self.expiry_seconds)}"
        if len(rows) < len(names):
            # Only the first few are named.
            who = listed([names[row] for row in rows[:3].tolist()] + [""] * (len(rows) - 3))
            verb, them = ("has", "it") if len(rows) == 1 else ("have", "them")
            return f"{who} {verb} {lack}, so LoadAware judges {them} by requests."
        why = "metrics.k8s.io is absent, forbidden or failing, or the input left it out"
        if not missing.all():
            why = f"the newest is {_age_text(ages.min())} old"
        return f"There is {lack} for any node, so LoadAware judges them by requests: {why}."

    def _scaled(self, resource: str, requests: Ints) -> Ints:
        return requests * self.factors[resource] // 100


Percents = dict[str, Annotated[int, Meta(ge=0, le=100)]]

_THRESHOLDS = {"cpu": 65, "memory": 95}
_WEIGHTS = {"cpu": 1, "memory": 1}
_FACTORS = {"cpu": 85, "memory": 70}
_MAX_REJECTIONS = 2048


class LoadAwareArgs(Args, frozen=True):
    """LoadAware's arguments. A resource that is left out of a map keeps its default."""

    usage_thresholds: Percents = {}
    resource_weights: Percents = {}
    estimated_scaling_factors: Percents = {}
    node_metric_expiration_seconds: Annotated[int, Meta(ge=1, le=2**31)] = NODE_EXPIRY_SECONDS


class _Rejection(NamedTuple):
    """What `may_help` needs to tell, without a state, whether a new sample could let a pod in."""

    row: Mapping[str, int]
    overloaded: Mask
    allocatable: Mapping[str, Ints]
    incoming: Mapping[str, int]


class LoadAware(PreFilter, Filter, Score):
    args_type = LoadAwareArgs
    filter_needs_pre_filter = False
    wakes_on = (Node, Pod, NodeMetrics)
    purpose = "nodes with little load"

    def __init__(self, args: LoadAwareArgs) -> None:
        super().__init__(args)
        thresholds = _merged(_THRESHOLDS, args.usage_thresholds, "usageThresholds")
        weights = _merged(_WEIGHTS, args.resource_weights, "resourceWeights")
        self._thresholds = {resource: most for resource, most in thresholds.items() if most}
        self._weights = {resource: weight for resource, weight in weights.items() if weight}
        if not self._weights:
            raise InputError("must not all be 0", field="resourceWeights")
        self._factors = _merged(_FACTORS, args.estimated_scaling_factors, "estimatedScalingFactors")
        self._expiry_seconds = args.node_metric_expiration_seconds
        # Only a hint for `may_help`. No decision reads it.
        self._rejections: dict[str, _Rejection] = {}

    def may_help(self, pod: Pod, event: ClusterEvent) -> bool:
        if event.kind is not NodeMetrics:
            return event.pod_left or event.pod_resized or event.node_changed
        old, new, rejection = event.old, event.new, self._rejections.get(pod.key)
        sample = new or old
        if rejection is None or sample is None:
            return True
        row = rejection.row.get(sample.name)
        if row is None or not rejection.overloaded[row]:
            return False
        if not (isinstance(new, NodeMetrics) and new.timestamp):
            return True
        if isinstance(old, NodeMetrics) and old.age_seconds(new.timestamp) <= 0:
            return True  # A sample that is no newer is sent again because it has expired.
        for resource, percent in self._thresholds.items():
            limit = int(rejection.allocatable[resource][row]) * percent // 100
            if limit and new.used(resource) + min(rejection.incoming[resource], limit // 2) > limit:
                return False
        return True

    def pre_filter(self, cycle: Cycle) -> NodeLoad | None:
        if not self._thresholds or _is_pinned(cycle.pod):
            return None
        load = self._load(cycle)
        return load if load.measured.any() else None

    def add_pods(self, cycle: Cycle, data: NodeLoad, batch: PodBatch) -> NodeLoad:
        unsampled = {r: column + _requests(batch, r) for r, column in data.unsampled.items()}
        return replace(data, unsampled=unsampled, unsampled_pods=data.unsampled_pods + batch.size())

    def filter(self, cycle: Cycle, data: NodeLoad, nodes: Mask) -> list[Blocker]:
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
            overloaded = judged & (limit > 0) & (data.present(resource) + incoming > limit)
            if overloaded.any():
                reason = f"node(s) {resource} usage exceeds the threshold"
                cause = Cause(reason, "{} use would be above {}%", unresolvable=True)
                detail = partial(_why_overloaded, data, resource, incoming, percent)
                blockers.append(
                    Blocker(cause, overloaded, (resource_title(resource), percent), detail)
                )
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
            parts = [load.describe(r, row, load.incoming(r)) for r in self._weights]
            return "; ".join([*parts, load.source(row)])

        return Scores(total // sum(self._weights.values()), detail)

    def _load(self, cycle: Cycle) -> NodeLoad:
        usage, expiry = cycle.state.usage, self._expiry_seconds
        unsampled = {resource: usage.recent_requested(resource) for resource in MEASURED}
        measured = usage.fresh(cycle.now, expiry)
        load = NodeLoad(cycle, self._factors, expiry, measured, unsampled, usage.recent_pods)
        if not (load.measured.all() or any(each.plugin == self.name for each in cycle.reports)):
            cycle.report(self.name, "Judged by requests", load.fallback())
        return load

    def _remember(self, load: NodeLoad, blockers: list[Blocker]) -> None:
        nodes, key = load.cycle.nodes, load.cycle.info.key
        overloaded = np.logical_or.reduce([blocker.nodes for blocker in blockers])
        # Filters run again without the nominated pods, and find fewer nodes.
        if load is load.cycle.data.get(self.name) and load.cycle.state.nominations:
            overloaded = overloaded | nodes.named(load.cycle.state.nominations.values())
        if len(self._rejections) >= _MAX_REJECTIONS:
            self._rejections.clear()
        self._rejections[key] = _Rejection(
            nodes.row,
            overloaded,
            {resource: nodes.allocatable(resource) for resource in self._thresholds},
            {resource: load.incoming(resource) for resource in self._thresholds},
        )


def _merged(defaults: dict[str, int], given: dict[str, int], field: str) -> dict[str, int]:
    for resource in given:
        if resource not in MEASURED:
            problem = "is not measured: metrics.k8s.io has only cpu and memory"
            raise InputError(problem, field=f"{field}.{resource}")
    return defaults | given


def _is_pinned(pod: Pod) -> bool:
    """Whether the pod is made for one node, as a DaemonSet's is, and so has no alternative."""
    if pod.spec.node_name or pod.is_daemon:
        return True
    required = required_node_affinity(pod)
    terms = required.node_selector_terms if required else ()
    return len(terms) == 1 and any(rule.operator == "In" for rule in terms[0].match_fields)


def _why_overloaded(load: NodeLoad, resource: str, incoming: Ints, percent: int, row: int) -> str:
    counted = int(incoming[row])
    capped = ", which counts for half the threshold at most" * (counted < load.incoming(resource))
    figures = load.describe(resource, row, counted).removesuffix(")")
    return f"{figures}{capped}), above the threshold of {percent}%; {load.source(row)}"


def _requests(batch: PodBatch, resource: str) -> Ints:
    return batch.sum(lambda info: info.score_requests.get(resource, 0))


def _age_text(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{int(seconds // length):,} {unit}"
    return counted(max(int(seconds), 0), "second")
