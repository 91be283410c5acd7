"""NodeResourcesBalancedAllocation: prefers nodes whose resources fill at the same rate."""

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.plugin import Args, PreScore, Score
from scheduler_core.framework.profile import reject_duplicates
from scheduler_core.framework.results import MAX_SCORE, Scores
from scheduler_core.model.errors import InputError
from scheduler_core.model.quantity import resource_title
from scheduler_core.model.text import listed
from scheduler_core.plugins.common.device_counts import scored_room
from scheduler_core.plugins.common.resource_weights import CPU_AND_MEMORY, ResourceWeight, is_scored
from scheduler_core.state.arrays import Floats, Ints, Mask
from scheduler_core.state.nodes import Divisor
from scheduler_core.versions.quirks import Quirk

_HALF = MAX_SCORE // 2
# Converting a Python number takes NumPy as long as the arithmetic on a thousand nodes.
_ONE_HALF, _ONE, _MAX_SCORE = (np.array(float(each)) for each in (0.5, 1, MAX_SCORE))


class BalancedAllocationArgs(Args, frozen=True):
    resources: tuple[ResourceWeight, ...] = ()


class NodeResourcesBalancedAllocation(PreScore, Score):
    args_type = BalancedAllocationArgs
    purpose = "nodes whose resources would be evenly used"
    score_needs_pre_score = False

    def __init__(self, args: BalancedAllocationArgs) -> None:
        super().__init__(args)
        self._resources = [resource.name for resource in args.resources or CPU_AND_MEMORY]
        reject_duplicates(self._resources, "resources")
        for index, resource in enumerate(args.resources):
            if resource.weight > 1:
                raise InputError("must be 1", field=f"resources[{index}].weight")

    def pre_score(self, cycle: Cycle, nodes: Mask) -> list[str] | None:
        requests = cycle.info.requests
        asks = any(map(requests.get, self._resources))
        if not (asks or cycle.version.has(Quirk.BALANCE_SCORES_EMPTY_PODS)):
            return None
        return [resource for resource in self._resources if is_scored(resource, requests)]

    def score(self, cycle: Cycle, data: list[str], nodes: Mask) -> Scores:
        pods, requests = cycle.scored_pods, cycle.info.requests
        divisors, placed, fractions = [], [], []
        for resource in data:
            used, _, divisor = scored_room(cycle, resource, pods.requested(resource))
            divisors.append(divisor)
            # Floats are quicker, and hold every amount below 8 PiB exactly.
            placed.append(floats := used.astype(np.float64))
            fractions.append(_fraction(floats + float(requests.get(resource, 0)), divisor))
        values = after = _evenness(fractions, divisors) if data else cycle.nodes.zeros + MAX_SCORE
        before = None
        if data and cycle.version.has(Quirk.BALANCE_SCORES_CHANGE):
            before = _evenness(list(map(_fraction, placed, divisors)), divisors)
            # Evenness is at least 50, so this is never negative, and a shift truncates as it must.
            values = after - before
            values += 3 * _HALF
            values >>= 1

        def detail(row: int) -> str:
            shares = [
                f"{resource_title(resource)} {fraction[row]:.0%}"
                for resource, fraction, divisor in zip(data, fractions, divisors, strict=True)
                if divisor.present[row]
            ]
            text = f"requested with this pod: {listed(shares, 6) or 'nothing to compare'}"
            if before is None:
                return text
            return f"{text}; evenness goes from {before[row]} to {after[row]} (no change gives 75)"

        return Scores(values, detail)


def _fraction(used: Floats, divisor: Divisor) -> Floats:
    """At most 1, and 0 where a node has none. It overwrites `used`."""
    used /= divisor.floats
    return np.minimum(used, _ONE if divisor.everywhere else divisor.present, out=used)


def _evenness(fractions: list[Floats], divisors: list[Divisor]) -> Ints:
    evenness = _deviation(fractions, divisors)
    np.subtract(_ONE, evenness, out=evenness)
    evenness *= _MAX_SCORE
    return evenness.astype(np.int64)


def _deviation(fractions: list[Floats], divisors: list[Divisor]) -> Floats:
    """The standard deviation over the resources that each node has.

    The score is truncated, so the last bit matters: two resources need their own formula, and
    sums run in the configured order.
    """
    if len(fractions) == 2:
        half_gap = fractions[0] - fractions[1]
        np.abs(half_gap, out=half_gap)
        half_gap *= _ONE_HALF
        for divisor in divisors:
            if not divisor.everywhere:
                half_gap *= divisor.present
        return half_gap
    shares, has = np.array(fractions), np.array([divisor.present for divisor in divisors])
    count = has.sum(axis=0)
    mean = sum(shares) / np.maximum(count, 1)
    deviation = np.sqrt(sum((shares - mean) * (shares - mean) * has) / np.maximum(count, 1))
    gap = shares.max(axis=0) - np.where(has, shares, 1).min(axis=0)
    spread: Floats = np.where(count == 2, gap / 2, deviation)
    return spread
