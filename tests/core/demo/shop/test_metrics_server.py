from datetime import timedelta

from scheduler_core.analysis.usage.profiles import Profiles
from scheduler_core.analysis.usage.rollup import WorkloadContainer, merged
from scheduler_core.demo.shop.metrics_server import past_usage
from scheduler_core.demo.world import DemoWorld
from scheduler_core.model.metrics import NodeMetrics, PodMetrics
from scheduler_core.simulate.measures import node_uses
from scheduler_core.state import ClusterState
from tests.support.build import NOW


def test_the_demo_has_a_past_a_hot_node_a_silent_one_and_fresh_samples():
    world = DemoWorld(NOW)
    profiles = Profiles(merged(list(past_usage(world.metrics).values())))
    storefront = profiles.get(WorkloadContainer("shop", "Deployment", "storefront", "storefront"))
    assert storefront.hours >= 7 * 24
    assert 1.2 * storefront.cpu.p50 < storefront.cpu.p95 < 750 / 2

    later = NOW + timedelta(minutes=6)
    world.advance_to(later)
    state = ClusterState(world.snapshot().objects)
    samples = state.objects.of(NodeMetrics)
    assert sum(sample.age_seconds(later) > 60 for sample in samples.values()) == 1
    assert sum(s.age_seconds(later) < 60 for s in state.objects.of(PodMetrics).values()) > 200
    [hot] = [
        u for u in node_uses(state) if samples[u.name].used("cpu") > 0.75 * u.allocatable["cpu"]
    ]
    assert (hot.pool, hot.requested["cpu"] < hot.allocatable["cpu"] / 2) == ("general", True)
