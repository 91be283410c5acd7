"""How another scheduler's latest decisions compare with ours."""

from collections import Counter
from dataclasses import dataclass
from statistics import median_high

from kscheduler_ui.clusters.models import Configuration
from kscheduler_ui.decisions.models import DISAGREEMENTS, StoredDecision
from scheduler_core.live.observer.agreement import best_preset

WINDOW = 1000
_LINKED = 5


@dataclass(frozen=True)
class Share:
    part: int
    whole: int

    @property
    def percent(self) -> str:
        """Rounded down, so that 100% means every one."""
        return f"{1000 * self.part // self.whole / 10:g}%"


@dataclass(frozen=True)
class Agreement:
    feasible: Share
    best: Share
    refusals: Share
    median_rank: int | None
    preset: str | None
    """One that fits the bindings clearly better than the config in use."""
    disagreements: list[StoredDecision]


def agreement_with(scheduler: str, configuration: Configuration) -> Agreement | None:
    """Only decisions that were judged by this config count."""
    latest = StoredDecision.objects.filter(cluster=configuration.cluster_id, scheduler=scheduler)
    columns = "pk", "agreement", "configuration_id", "rank", "preset_ranks"
    window = latest.order_by("-number").values_list(*columns, named=True)[:WINDOW]
    rows = [row for row in window if row.agreement and row.configuration_id == configuration.pk]
    if not rows:
        return None
    counts = Counter(row.agreement for row in rows)
    feasible = counts["best"] + counts["lower"]
    bindings = feasible + counts["infeasible"]
    ranked = [(row.rank, row.preset_ranks) for row in rows if row.rank]
    linked = [row.pk for row in rows if row.agreement in DISAGREEMENTS][:_LINKED]
    disagreements = StoredDecision.objects.filter(pk__in=linked).defer("trace", "context")
    return Agreement(
        Share(feasible, bindings),
        Share(counts["best"], bindings),
        Share(counts["refused"], counts["refused"] + counts["overlooked"]),
        median_high(rank for rank, _ in ranked) if ranked else None,
        best_preset(ranked),
        list(disagreements.order_by("-number")),
    )
