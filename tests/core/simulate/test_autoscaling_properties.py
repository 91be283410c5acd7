"""What must hold of the autoscalers on any cluster, however odd its pools are."""

from random import Random

import pytest

from scheduler_core import build_engine
from scheduler_core.analysis.autoscale import forecast
from scheduler_core.analysis.capacity.resilience import ResilienceQuestion, assess
from scheduler_core.analysis.capacity.spare import find_spare
from scheduler_core.analysis.capacity.trials import Trials
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.controllers.autoscalers.cluster_autoscaler.groups import node_groups
from scheduler_core.controllers.autoscalers.common.requirements import are_met, merged, of_rules
from scheduler_core.controllers.autoscalers.karpenter.pools import NODES, headroom, usage
from scheduler_core.model.karpenter import NodePool
from scheduler_core.simulate import simulate
from scheduler_core.simulate.scenario import Scenario, Step
from tests.support.build import NOW, state_of
from tests.support.builders.autoscaled_clusters import autoscaled_cluster

ENGINE = build_engine()
pytestmark = pytest.mark.parametrize("seed", [*range(16), 92, 118])


def check_launch(launch, simulation):
    state, node = simulation.state, launch.new.node
    assert node.zone not in simulation.sandbox.closed_zones
    if launch.autoscaler == "Karpenter":
        pool = state.objects.get(NodePool, launch.pool)
        assert are_met(merged(of_rules(pool.spec.template.spec.requirements)), node.metadata.labels)
        left = headroom(pool, usage(state)[pool.name])
        assert all(left.get(name, 0) >= 0 for name in (*node.status.capacity, NODES))
    else:
        [group] = (
            g for g in node_groups(state, simulation.sandbox.before) if g.name == launch.pool
        )
        assert group.target <= group.max_size


def check_refusals(plan, state):
    pools = {("Karpenter", name) for name in state.objects.of(NodePool)}
    pools |= {("cluster-autoscaler", group.name) for group in node_groups(state)}
    waiting = {key for node in plan.incoming for key in node.pods}
    for key in plan.refused.keys() - waiting:
        given = {(each.autoscaler, each.pool) for each in plan.refused[key] if each.why}
        assert all(pool in given or (pool[0], "") in given for pool in pools), key


def test_launches_keep_to_their_pools_and_refusals_name_every_pool(seed):
    state = state_of(*autoscaled_cluster(seed))
    steps = [Step(lose_zone=node.zone) for node in state.nodes.objects if node.zone]
    steps += (Step(drain=node.name) for node in state.nodes.objects)
    for order, step in enumerate([None, *Random(seed).sample(steps, min(len(steps), 2))]):
        scenario = step and Scenario(steps=(step,))
        simulation = simulate(state, ENGINE, NOW, scenario, seed=order, shuffled=bool(order))
        for plan in simulation.sandbox.scale_ups:
            check_refusals(plan, state)
            for launch in plan.launches:
                check_launch(launch, simulation)


def test_a_pod_is_said_to_get_a_node_exactly_if_it_gets_one(seed):
    state = state_of(*autoscaled_cluster(seed))
    simulation = simulate(state, ENGINE, NOW)
    for each in forecast(AnalysisContext(state, ENGINE, NOW)).pods:
        if ENGINE.has_profile(simulation.pod(each.pod)):
            assert each.has_place == (each.pod not in simulation.unschedulable), each


def test_answers_repeat_and_leave_the_input_as_it_was(seed):
    state = state_of(*autoscaled_cluster(seed))
    given = state.revision, list(state.objects.all()), dict(state.nominations)
    first = forecast(AnalysisContext(state, ENGINE, NOW))
    if len(state.nodes) <= 6:
        assess(Trials(state, ENGINE, NOW), ResilienceQuestion(zones_only=True))
        find_spare(Trials(state, ENGINE, NOW))
    assert forecast(AnalysisContext(state, ENGINE, NOW)) == first
    assert (state.revision, list(state.objects.all()), state.nominations) == given
