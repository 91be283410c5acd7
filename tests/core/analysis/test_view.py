from datetime import timedelta

import pytest

from scheduler_core import build_engine
from scheduler_core.analysis.pending import by_cause, pending_workloads
from scheduler_core.analysis.view import ClusterView
from scheduler_core.framework.config import SchedulerConfig, with_scheduler_name
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_groups import POD_GROUP_LABEL
from scheduler_core.state import Delete, Put
from tests.support.build import NOW, node, object_of, pod, snapshot_of
from tests.support.builders.gangs import engine
from tests.support.manifests import manifest

PDB = manifest("policy/v1", "PodDisruptionBudget", "web", spec={"minAvailable": 1})
CLAIMING = pod("db", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
BASE = node("n1"), pod("web", on="n1"), pod("dns", on="n1", meta={"namespace": "kube-system"})


def kinds(warnings):
    return [gap.kind for gap in warnings]


@pytest.mark.parametrize("evicting", ["drain", "move"])
def test_evictions_are_warned_of_only_if_no_pdb_was_read(evicting):
    without = ClusterView(snapshot_of(*BASE))
    (warning,) = without.warnings((), evicting)
    assert warning.problem.startswith("The input has no PodDisruptionBudgets, so none can")
    assert warning.command.startswith("kubectl get poddisruptionbudgets -A")
    assert without.warnings(()) == []
    assert ClusterView(snapshot_of(*BASE, PDB)).warnings((), evicting) == []


def test_a_warning_is_only_for_the_pods_that_it_bears_on():
    view = ClusterView(snapshot_of(*BASE, CLAIMING))
    assert "PersistentVolumeClaim" in kinds(view.warnings({"default/db"}))
    assert view.warnings({"default/web"}) == []


def test_a_watched_kind_is_whole_however_odd_it_looks():
    only_pending = snapshot_of(node("n1"), pod("web"))
    assert kinds(ClusterView(only_pending).gaps) == ["Pod"]
    assert ClusterView(only_pending, watched=True).gaps == []


def test_a_fork_moves_on_alone_and_forgets_what_it_remembered():
    view = ClusterView(snapshot_of(node("n1"), pod("web")))
    assert len(pending_workloads(view)) == 1
    later, then = view.fork(), NOW + timedelta(hours=1)
    assert len(pending_workloads(later)) == 1
    later.advance([(then, Delete(Pod, "default/web"))])
    assert (pending_workloads(later), later.now) == ([], then)
    assert len(pending_workloads(view)) == 1


def test_a_pod_of_live_mode_is_judged_by_its_engine():
    class WithLiveMode(ClusterView):
        live_engine = build_engine(with_scheduler_name(SchedulerConfig(), "ours"))

    view = WithLiveMode(snapshot_of(node("n1"), pod("web", schedulerName="ours")))
    (group,) = by_cause(view, *pending_workloads(view))
    assert group.cause == "fits, and waits for ours's live mode"
    profiles = view.simulation_config.profiles
    assert [profile.scheduler_name for profile in profiles] == ["default-scheduler", "ours"]


def test_like_pods_of_two_gangs_get_their_own_answers():
    def member(gang):
        return pod(gang, meta={"labels": {POD_GROUP_LABEL: gang}})

    def group(name, size):
        return manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", name, spec={"minMember": size})

    objects = node("n1"), member("whole"), group("whole", 1), member("half"), group("half", 2)
    view = ClusterView(snapshot_of(*objects), engine("gangs"))
    found = by_cause(view, *pending_workloads(view))
    assert {g.pods[0].name: g.outcome == "fits" for g in found} == {"whole": True, "half": False}


def test_without_coscheduling_like_pods_of_any_number_of_gangs_are_explained():
    pods = (pod(f"p{n}", meta={"labels": {POD_GROUP_LABEL: f"gang-{n}"}}) for n in range(40))
    view = ClusterView(snapshot_of(node("n1"), *pods))
    (group,) = by_cause(view, *pending_workloads(view))
    assert (group.outcome, len(group.pods)) == ("fits", 40)


def test_a_pod_that_has_changed_is_no_longer_taken_for_its_like():
    view = ClusterView(snapshot_of(node("n1"), pod("a"), pod("b")))
    assert len(by_cause(view, *pending_workloads(view))) == 1
    view.advance([(NOW, Put(object_of(pod("b", requests={"cpu": "999"}))))])
    found = by_cause(view, *pending_workloads(view))
    assert {group.pods[0].name: group.outcome == "fits" for group in found} == {
        "a": True,
        "b": False,
    }
