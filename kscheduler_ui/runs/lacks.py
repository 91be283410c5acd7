"""What a run's cluster lacks, which the command line would warn of."""

from collections.abc import Collection

from kscheduler_ui.clusters.cluster_at import ClusterAt
from scheduler_core.model.policy import PodDisruptionBudget
from scheduler_core.simulate.caveats import NO_BUDGETS, lacking


def lacks(at: ClusterAt, pods: Collection[str], *, drains: bool) -> list[str]:
    notes = lacking(at.gaps, pods)
    listed = "PodDisruptionBudget" in at.source.listed_kinds
    if drains and not (listed or at.state.objects.of(PodDisruptionBudget)):
        notes.append(NO_BUDGETS)
    return notes
