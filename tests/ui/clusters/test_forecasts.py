import pytest

from kscheduler_ui.clusters.background import BackgroundJobs
from kscheduler_ui.clusters.cache import open_cluster
from kscheduler_ui.clusters.forecasts import RecentForecast, open_to_forecast, recent_forecast
from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.clusters.scope import Scope
from scheduler_core.analysis.autoscale import forecast_of
from tests.support.build import node, pod
from tests.support.builders.autoscalers import node_pool, pool_node
from tests.support.dashboard.running import Running

FULL = pool_node("n1"), pod("filler", on="n1", requests={"cpu": "4"})


@pytest.fixture
def jobs(cache):
    cache.jobs = BackgroundJobs((waiting := []).append, wait_seconds=0)
    return waiting


def pending(count):
    return [pod(f"web-{n}", requests={"cpu": "2"}) for n in range(count)]


def asked():
    cluster = Cluster.objects.get()
    with open_cluster(cluster) as at:
        return recent_forecast(Scope(cluster, None), at)


def test_a_few_pods_are_simulated_in_the_request_and_once(jobs):
    Running(node_pool(), *FULL, *pending(4))
    found = asked()
    assert (len(found.forecast.launches), jobs) == (2, [])
    assert asked().forecast is found.forecast


def test_many_pods_are_simulated_in_the_background_and_the_answer_is_reused(jobs):
    running = Running(node_pool(), *FULL, *pending(60))
    assert asked() == asked() == RecentForecast(loading=True)
    jobs.pop()()
    first = asked()
    assert (len(first.forecast.launches), first.outdated) == (30, False)
    running.put(pod("late"))
    running.recorder.flush()
    assert (asked(), jobs) == (RecentForecast(first.forecast, outdated=True), [])


def test_nothing_is_simulated_without_an_autoscaler(jobs):
    Running(node("n1"), *pending(60))
    assert (asked(), jobs) == (RecentForecast(), [])


def test_a_large_cluster_is_forecast_alike_on_a_fork_that_shares_no_cache_or_lock(jobs, cache):
    Running(node_pool(), *FULL, *pending(4))
    expected = asked().forecast
    cache.max_small_objects = 0
    assert asked().loading
    jobs.pop()()
    assert asked().forecast == expected
    cluster = Cluster.objects.get()
    with open_cluster(cluster) as at, open_to_forecast(cluster) as own:
        assert own.lock is not at.lock
        assert own.state.nodes is not at.state.nodes
        assert own.state.derive("test", (), list) is not at.state.derive("test", (), list)
        assert forecast_of(own) == expected
