"""HorizontalPodAutoscalers, as far as they need no metrics: their minimum and their maximum."""

from collections.abc import Iterator

from scheduler_core.controllers.api_server import ApiServer
from scheduler_core.framework.not_judged import unread_of
from scheduler_core.model.workloads import HorizontalPodAutoscaler, WorkloadKey
from scheduler_core.state import ClusterState


def target_of(hpa: HorizontalPodAutoscaler) -> WorkloadKey:
    target = hpa.spec.scale_target_ref
    return WorkloadKey(hpa.namespace, target.kind, target.name)


def hpa_of(state: ClusterState, key: WorkloadKey) -> HorizontalPodAutoscaler | None:
    return next(iter(state.objects.index(HorizontalPodAutoscaler, _targets)[key].values()), None)


def autoscaled(api: ApiServer, key: WorkloadKey, replicas: int) -> int:
    """`replicas` once the workload's HPA has acted. It leaves one that is scaled to zero alone."""
    hpa = hpa_of(api.state, key)
    if hpa is None or not replicas:
        return replicas
    bounded = max(min(replicas, hpa.spec.max_replicas or replicas), hpa.spec.min_replicas)
    if bounded != replicas:
        api.note(f"The HPA {hpa.key} takes {key} from {replicas:,} to {bounded:,} replicas.")
    return bounded


def doubt_unread_hpas(api: ApiServer, key: WorkloadKey) -> None:
    """Call it for a workload that is scaled down."""
    for unread in unread_of(api.state, HorizontalPodAutoscaler):
        if unread.reaches(key.namespace) and not unread.only_late:
            api.doubt(
                HorizontalPodAutoscaler.__name__,
                f"{key} may be scaled up again, and {unread.problem}",
            )


def _targets(hpa: HorizontalPodAutoscaler) -> Iterator[WorkloadKey]:
    yield target_of(hpa)
