"""The three ways to score a node by how full it would be."""

from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.plugin import Args
from scheduler_core.framework.results import MAX_SCORE, Scores
from scheduler_core.model.errors import InputError
from scheduler_core.model.requests import Amounts
from scheduler_core.plugins.common.resource_weights import (
    CPU_AND_MEMORY,
    ResourceWeight,
    counts_for,
)
from scheduler_core.plugins.node_resources_fit.wording import ResourceScore, score_inputs
from scheduler_core.state.arrays import Ints

_PURPOSES = {
    "LeastAllocated": "nodes with the most room left",
    "MostAllocated": "the fullest nodes",
    "RequestedToCapacityRatio": "nodes whose fullness the configured curve rates highest",
}


class ShapePoint(Args, frozen=True):
    utilization: Annotated[int, Meta(ge=0, le=100)] = 0
    score: Annotated[int, Meta(ge=0, le=10)] = 0


class Curve(Args, frozen=True):
    shape: tuple[ShapePoint, ...] = ()


class ScoringStrategy(Args, frozen=True):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"]
    resources: tuple[ResourceWeight, ...] = ()
    requested_to_capacity_ratio: Curve | None = None


class Scorer:
    def __init__(self, strategy: ScoringStrategy) -> None:
        self.purpose = _PURPOSES[strategy.type]
        self._least = strategy.type == "LeastAllocated"
        self._weights = [(r.name, r.weight or 1) for r in strategy.resources or CPU_AND_MEMORY]
        self._curve = None
        if strategy.type == "RequestedToCapacityRatio":
            self._curve = _tabulate((strategy.requested_to_capacity_ratio or Curve()).shape)

    def score(self, cycle: Cycle, requests: Amounts) -> Scores:
        pods, parts = cycle.scored_pods, []
        weighted: Ints | None = None
        # Dividing by one number is far quicker than by a column, and usually the same thing.
        total_weight: Ints | int = 0
        for resource, weight in self._weights:
            if not counts_for(resource, requests):
                continue
            allocatable, whole = cycle.nodes.allocatable(resource), cycle.nodes.divisor(resource)
            used = pods.score_requested(resource) + requests.get(resource, 0)
            score = self._rate(used, allocatable, whole.ints)
            # A resource that the node lacks, or that the curve rates 0, is left out of the mean.
            counted, everywhere = whole.present, whole.everywhere
            if self._curve is not None:
                counted, everywhere = counted & (score > 0), False
                score = score * counted
            part = score if weight == 1 else score * weight
            weighted = part if weighted is None else weighted + part
            total_weight = total_weight + (weight if everywhere else counted * weight)
            parts.append(ResourceScore(resource, weight, used, allocatable, score, counted))
        weighted = cycle.nodes.zeros if weighted is None else weighted
        divisor = np.maximum(total_weight, 1)
        if self._curve is not None:
            weighted, divisor = 2 * weighted + divisor, 2 * divisor  # Rounds instead of truncating.
        return Scores(weighted // divisor, lambda row: score_inputs(cycle, parts, row))

    def _rate(self, used: Ints, allocatable: Ints, divisor: Ints) -> Ints:
        percent: Ints = np.minimum(used, allocatable)
        if self._least:
            np.subtract(allocatable, percent, out=percent)
        percent *= MAX_SCORE
        percent //= divisor
        return percent if self._curve is None else self._curve[percent]


def _tabulate(shape: tuple[ShapePoint, ...]) -> Ints:
    """The curve's score for each whole percentage."""
    field = "requestedToCapacityRatio.shape"
    if not shape:
        raise InputError("needs at least one point", field=field)
    table = np.full(101, shape[0].score * 10, dtype=np.int64)
    for index, (left, right) in enumerate(pairwise(shape), 1):
        width, rise = right.utilization - left.utilization, (right.score - left.score) * 10
        if width <= 0:
            raise InputError("must exceed the one before", field=f"{field}[{index}].utilization")
        for step in range(width):
            # int() goes towards zero, as kube-scheduler's division does on a falling curve.
            table[left.utilization + step] = left.score * 10 + int(rise * step / width)
        table[right.utilization :] = right.score * 10
    return table
