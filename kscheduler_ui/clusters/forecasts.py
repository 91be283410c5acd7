"""What a cluster's autoscalers will do, for pages that may not wait for a long simulation."""

from typing import NamedTuple

from kscheduler_ui.clusters.cache import cluster_cache
from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.scope import Scope
from kscheduler_ui.common.http import LoadingError
from scheduler_core.analysis.autoscale import Forecast, can_forecast, forecast, forecast_of
from scheduler_core.analysis.autoscaler_answers import AutoscalerAnswers
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.analysis.pod_forecast import PodForecast
from scheduler_core.model.instance_types import InstanceTypes
from scheduler_core.model.pod import Pod
from scheduler_core.state import ClusterState

# So many pods are simulated about as quickly as a page is drawn.
_MAX_PODS_IN_A_REQUEST, _MAX_IN_A_LARGE_CLUSTER = 50, 10
_TTL_SECONDS = 60


class RecentForecast(NamedTuple):
    forecast: Forecast | None = None
    """None without an autoscaler, for an incomplete cluster, and while it is `loading`."""
    loading: bool = False
    outdated: bool = False
    """Whether it is of an earlier revision, and so may lack a pod or name one that has gone."""


def recent_forecast(scope: Scope, at: ClusterAt) -> RecentForecast:
    """It returns at once. While it is loading, include `parts/forecast_loading.html`."""
    most = _MAX_IN_A_LARGE_CLUSTER if at.large else _MAX_PODS_IN_A_REQUEST
    if len(at.state.waiting) <= most or not can_forecast(at.state):
        return RecentForecast(forecast_of(at))

    def work() -> tuple[int, Forecast | None]:
        with at.lock:
            still, engine = at.fork(), at.simulation_engine()
        # Simulating on a fork would need the lock for seconds, and every page would wait.
        state = ClusterState(still.state.objects.all(), still.revision)
        context = AnalysisContext(state, engine, still.now, still.seed)
        return still.revision, forecast(context) if can_forecast(state) else None

    settings = at.checkpoint.configuration_id, at.checkpoint.own_configuration_id
    key = "forecast", str(scope), id(at.lock), *settings, at.state.objects.version(InstanceTypes)
    try:
        # The request holds the lock that the job needs first, so waiting would be in vain.
        revision, found = cluster_cache().jobs.recent_result(
            key, at.revision, work, "Simulating the autoscaler", _TTL_SECONDS, since=0
        )
    except LoadingError:
        return RecentForecast(loading=True)
    return RecentForecast(found, outdated=revision != at.revision)


class PageAnswers(AutoscalerAnswers):
    """The answers by the recent forecast."""

    def __init__(self, scope: Scope, at: ClusterAt) -> None:
        super().__init__(at)
        self._scope, self._at, self._recent = scope, at, RecentForecast()
        self.loading = False
        """Whether a pod that was asked about has to wait for the next forecast."""

    def _forecast(self) -> Forecast | None:
        self._recent = recent_forecast(self._scope, self._at)
        return self._recent.forecast

    def _unsimulated(self, pod: Pod) -> PodForecast | None:
        if self._recent.loading or (self._recent.outdated and pod.key not in self._by_pod):
            self.loading = True
        return super()._unsimulated(pod)
