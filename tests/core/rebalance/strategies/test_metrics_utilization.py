from datetime import timedelta

import pytest

from scheduler_core import build_engine
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.rebalance.planner import recheck
from scheduler_core.rebalance.policy import policy_from
from tests.support.build import NOW, node, state_of
from tests.support.builders.metrics import node_use, pod_use, running
from tests.support.builders.rebalance import EVEN, document, planned, verdicts
from tests.support.builders.what_if import member


def measuring(**how):
    limits = {"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 50}}
    how = how or {"source": "KubernetesMetrics"}
    policy = document("LowNodeUtilization", metricsUtilization=how, **limits)
    return policy | {"metricsProviders": [{"source": "KubernetesMetrics"}]}


def cluster(kind="Deployment", cpu="900m", pod_age=10, ages=(10, 10)):
    """n1 is hot with pods that request little."""
    pods = [member(f"app{i}-1", "n1", "200m", kind, status=running()) for i in range(4)]
    samples = [pod_use(f"app{i}-1", cpu, age=pod_age) for i in range(4)]
    samples += [node_use("n1", "3900m", age=ages[0]), node_use("n2", "100m", age=ages[1])]
    return [node("n1"), node("n2"), *pods, *samples]


@pytest.mark.parametrize("how", [{"source": "KubernetesMetrics"}, {"metricsServer": True}])
@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_moves_carry_their_measured_use(how, kind):
    assert not planned(EVEN, *cluster(kind)).candidates
    plan = planned(measuring(**how), *cluster(kind))
    assert [(entry.source, entry.to) for entry in plan.evictions] == [("n1", "n2")] * 2
    assert "98% of its CPU in use" in plan.candidates[0].selected_because
    assert "measured CPU use from 2–97% to 47–52%" in plan.verdict
    assert "went by measured use" in plan.notes[0]


def test_a_move_that_would_overload_its_new_node_is_skipped():
    plan = planned(measuring(), *cluster(cpu="1100m"))
    assert list(verdicts(plan).values()) == [("move", "n2"), ("noHelp", "n2")]
    assert "n2 would be overused, with 57% of its CPU in use" in plan.candidates[1].why


@pytest.mark.parametrize(
    ("objects", "finding"),
    [
        (cluster()[:6], "No node has a fresh usage sample"),
        (cluster(ages=(200, 200)), "No node has a fresh usage sample"),
        (cluster(ages=(200, 10)), "for want of a fresh usage sample: n1"),
        (cluster(ages=(10, 200)), "for want of a fresh usage sample: n2"),
        (cluster(pod_age=1000), "because it has no fresh usage sample"),
    ],
)
def test_nothing_is_evicted_on_missing_or_stale_samples(objects, finding):
    plan = planned(measuring(), *objects)
    assert not plan.candidates
    assert finding in plan.verdict


def test_no_pod_is_sent_to_a_node_without_a_sample():
    plan = planned(measuring(), *cluster(), node("n3", cpu="64", memory="256Gi"))
    assert not plan.evictions
    assert "n3 has no fresh usage sample" in plan.candidates[0].why


def test_a_move_lapses_once_the_samples_have():
    entry, policy = planned(measuring(), *cluster()).evictions[0], policy_from(measuring())
    stored, state = policy_from(policy.document), state_of(*cluster())
    for age, verdict in ((timedelta(), "move"), (timedelta(minutes=5), "skip")):
        context = AnalysisContext(state, build_engine(), NOW + age)
        assert recheck(entry, stored, context).verdict == verdict
