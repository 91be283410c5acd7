"""A ReadWriteOnce disk keeps a second pod from starting on another node."""

import pytest

from scheduler_core import build_engine
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.analysis.fixes.rollouts import with_rollout_fixes
from scheduler_core.simulate.scenario import scenario_from
from tests.support.build import NOW, node, state_of
from tests.support.builders.plugins import bound, late_class, mounting
from tests.support.builders.what_if import (
    N1,
    N2,
    applying,
    outcome,
    rehearsal,
    running,
    scale,
    workload,
)
from tests.support.manifests import claim, manifest

NO_ATTACHING = manifest(
    "storage.k8s.io/v1", "CSIDriver", "csi.test", spec={"attachRequired": False}
)


def web(cpu="3", replicas=1, **spec):
    return workload("web", replicas, cpu, spec=spec, volumes=mounting("data"))


def on_n1(storage, old=None):
    return [*running(N1, *storage, old or web()), N2]


def test_a_rolling_update_stalls_and_is_fixed_by_letting_the_old_pod_go():
    cluster, step = on_n1(bound()), applying(web("2500m"))
    found = rehearsal(cluster, step)
    assert found.verdict.startswith(
        "The rollout of default/web would stall: a new pod cannot start on n2, as its "
        "ReadWriteOnce PVC data is attached to n1"
    )
    context = AnalysisContext(state_of(*cluster), build_engine(), NOW)
    fixed = with_rollout_fixes(context, scenario_from({"steps": [step]}), found.outcome)
    assert [fix.title for fix in fixed.rollouts[0].fixes] == ["Set maxUnavailable: 1"]
    assert outcome(cluster, applying(web("2500m", strategy={"type": "Recreate"}))).ok


@pytest.mark.parametrize(
    ("storage", "fails"),
    [
        (bound(), True),
        (bound(awsElasticBlockStore={"volumeID": "a"}), True),
        (bound(nfs={"server": "a"}), False),
        ([*bound(), NO_ATTACHING], False),
        (bound(accessModes=["ReadWriteMany"], csi={"driver": "csi.test"}), False),
    ],
)
def test_only_a_disk_that_is_attached_keeps_a_second_replica_out(storage, fails):
    assert outcome(on_n1(storage), scale("web", 2)).fails == fails


def test_a_new_disk_of_an_unknown_driver_is_not_judged():
    step = applying(claim(storageClassName="late"), web(replicas=2))
    (doubt,) = outcome([node("a"), node("b"), late_class()], step).not_judged
    assert "would be used on two nodes at once" in doubt.why


def test_a_drain_moves_a_disk_but_cannot_split_the_pods_that_share_it():
    assert rehearsal(on_n1(bound()), {"drain": "n1"}).outcome.ok
    cluster = [*running(N1, *bound(), web("2", 2)), node("a", cpu="2"), node("b", cpu="2")]
    (stranded,) = outcome(cluster, {"drain": "n1"}).casualties
    assert "cannot start" in stranded.cause


def test_a_dead_node_keeps_its_disk_until_it_is_deleted():
    (doubt,) = outcome(on_n1(bound()), {"loseNodes": "n1"}).not_judged
    assert "only once the dead node is deleted" in doubt.why
