"""Stalled workloads, for pages. Each takes a simulation, which is slow in a large cluster."""

from typing import NamedTuple

from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.recent import Pause, recent_answer
from kscheduler_ui.clusters.scope import Scope
from kscheduler_ui.common.http import LoadingError
from scheduler_core.analysis.stalls import MAX_EXAMINED, Stall, may_be_stalled, stall_in, suspects
from scheduler_core.model.pod import Pod
from scheduler_core.model.workloads import WorkloadKey, is_built_in, workload_key


class RecentStalls(NamedTuple):
    found: list[Stall]
    loading: bool = False
    """Whether some workload is still to be examined. Then include `parts/stalls_loading.html`."""


def recent_stalls(scope: Scope, at: ClusterAt) -> RecentStalls:
    """Of the first `MAX_EXAMINED` workloads that may be stalled."""
    return _examined(scope, at, None, suspects(at)[:MAX_EXAMINED])


def recent_stall_of(scope: Scope, at: ClusterAt, pod: Pod) -> RecentStalls:
    """The stall that a Pending pod is part of."""
    key = workload_key(pod)
    return _examined(scope, at, key, [key] * (is_built_in(pod) and may_be_stalled(key, at.state)))


def _examined(
    scope: Scope, at: ClusterAt, subject: WorkloadKey | None, keys: list[WorkloadKey]
) -> RecentStalls:
    def examine(view: ClusterAt, pause: Pause = lambda: None) -> dict[WorkloadKey, Stall | None]:
        examined = {}
        for key in keys:
            pause()
            examined[key] = stall_in(view, key)
        return examined

    try:
        if at.large and keys:
            known, _ = recent_answer(scope, at, ("stalls", subject), examine, "Examining rollouts")
        else:
            known = examine(at)
    except LoadingError:
        known = {}
    # Only the present suspects are shown, so a rollout that has ended is gone at once.
    found = [stall for key in keys if (stall := known.get(key))]
    return RecentStalls(found, loading=any(key not in known for key in keys))
