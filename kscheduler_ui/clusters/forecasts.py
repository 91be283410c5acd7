"""What a cluster's autoscalers will do, for pages that may not wait for a long simulation."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from kscheduler_ui.clusters.cache import open_cluster
from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.clusters.recent import Pause, recent_answer
from kscheduler_ui.clusters.scope import Scope
from kscheduler_ui.common.http import LoadingError
from scheduler_core.analysis.autoscale import Forecast, can_forecast, forecast, forecast_of
from scheduler_core.analysis.autoscaler_answers import AutoscalerAnswers
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.analysis.pod_forecast import PodForecast
from scheduler_core.model.pod import Pod

# In a small cluster, so many pods are simulated about as quickly as a page is drawn.
_MAX_PODS_IN_A_REQUEST = 50


class RecentForecast(NamedTuple):
    forecast: Forecast | None = None
    """None without an autoscaler, for an incomplete cluster, and while it is `loading`."""
    loading: bool = False
    outdated: bool = False
    """Whether it is of an earlier revision, and so may lack a pod or name one that has gone."""


def recent_forecast(scope: Scope, at: ClusterAt) -> RecentForecast:
    """It returns at once. While it is loading, include `parts/forecast_loading.html`."""
    quick = not at.large and len(at.state.waiting) <= _MAX_PODS_IN_A_REQUEST
    if quick or not can_forecast(at.state):
        return RecentForecast(forecast_of(at))
    try:
        found, outdated = recent_answer(
            scope, at, "forecast", _simulated, "Simulating the autoscaler"
        )
    except LoadingError:
        return RecentForecast(loading=True)
    return RecentForecast(found, outdated=outdated)


def _simulated(at: ClusterAt, pause: Pause) -> Forecast | None:
    engine = at.simulation_engine()
    context = AnalysisContext(at.state, engine, at.now, at.seed, progress=lambda *_: pause())
    return forecast(context) if can_forecast(at.state) else None


@contextmanager
def open_to_forecast(cluster: Cluster) -> Iterator[ClusterAt]:
    """Its newest moment, for a caller that waits for the forecast without holding up any page."""
    with open_cluster(cluster) as at:
        if not (at.large and can_forecast(at.state)):
            yield at
            return
        own = at.remember("fork to forecast on", at.fork_for_thread)
    with own.lock:
        yield own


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
