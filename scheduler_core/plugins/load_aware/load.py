"""How loaded each node would be, as columns and in words."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from scheduler_core.plugin_api import (
    MEASURED,
    Cycle,
    Ints,
    Mask,
    PodBatch,
    counted,
    format_amount,
    listed,
    resource_title,
)


@dataclass(frozen=True)
class Load:
    cycle: Cycle
    factors: Mapping[str, int]
    expiry_seconds: int
    measured: Mask
    """The nodes that have a fresh sample."""
    unseen: Mapping[str, Ints]
    """The requests of the pods that a node's sample does not cover."""
    unseen_pods: Ints

    @classmethod
    def of(cls, cycle: Cycle, factors: Mapping[str, int], expiry_seconds: int) -> "Load":
        usage = cycle.state.usage
        unseen = {resource: usage.recent_requested(resource) for resource in MEASURED}
        measured = usage.fresh(cycle.now, expiry_seconds)
        return cls(cycle, factors, expiry_seconds, measured, unseen, usage.recent_pods)

    def adding(self, batch: PodBatch) -> "Load":
        unseen = {r: column + _requests(batch, r) for r, column in self.unseen.items()}
        return replace(self, unseen=unseen, unseen_pods=self.unseen_pods + batch.size())

    def incoming(self, resource: str) -> int:
        return self.cycle.info.score_requests.get(resource, 0) * self.factors[resource] // 100

    def present(self, resource: str) -> Ints:
        """Without the incoming pod."""
        sampled = self.cycle.state.usage.used(resource) + self._scaled(
            resource, self.unseen[resource]
        )
        if self.measured.all():
            return sampled
        requested = self._scaled(resource, self.cycle.pods.score_requested(resource))
        return np.where(self.measured, sampled, requested)

    def account(self, resource: str, row: int, incoming: int) -> str:
        """`CPU 71% of 4: 2.4 measured + 0.3 for 2 pods placed since + 0.17 for this pod`."""
        room, present = self.cycle.nodes.allocatable(resource)[row], self.present(resource)[row]
        if not room:
            return f"no {resource_title(resource)} is allocatable"
        if self.measured[row]:
            used = self.cycle.state.usage.used(resource)[row]
            terms = [(used, "measured")]
            if pods := int(self.unseen_pods[row]):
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
            return f"sampled {_span(age)} earlier"
        return f"its usage sample is stale ({_span(age)} old), so requests are used"

    def fallback(self) -> str:
        """For a load of which some nodes are not measured."""
        names, rows = self.cycle.nodes.names, np.flatnonzero(~self.measured)
        ages = self.cycle.state.usage.ages(self.cycle.now)[rows]
        missing = np.isinf(ages)
        lack = "no usage sample"
        if not missing.all():
            lack += f" newer than {_span(self.expiry_seconds)}"
        if len(rows) < len(names):
            # Only the first few are named.
            who = listed([names[row] for row in rows[:3].tolist()] + [""] * (len(rows) - 3))
            verb, them = ("has", "it") if len(rows) == 1 else ("have", "them")
            return f"{who} {verb} {lack}, so LoadAware judges {them} by requests."
        why = "metrics.k8s.io is absent, forbidden or failing, or the input left it out"
        if not missing.all():
            why = f"the newest is {_span(ages.min())} old"
        return f"There is {lack} for any node, so LoadAware judges them by requests: {why}."

    def _scaled(self, resource: str, requests: Ints) -> Ints:
        return requests * self.factors[resource] // 100


def _requests(batch: PodBatch, resource: str) -> Ints:
    return batch.sum(lambda info: info.score_requests.get(resource, 0))


def _span(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{int(seconds // length):,} {unit}"
    return counted(max(int(seconds), 0), "second")
