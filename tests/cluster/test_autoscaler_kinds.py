"""Reading NodePools, NodeClaims and cluster-autoscaler's status, and going on without them."""

import socket
from contextlib import contextmanager

import pytest

from scheduler_core.analysis.view import ClusterView
from scheduler_core.cluster.connection import Connection
from scheduler_core.cluster.informers import Informers
from scheduler_core.cluster.reader import read_cluster
from scheduler_core.cluster.reflector import ReflectorOptions
from scheduler_core.cluster.target import Target
from scheduler_core.model.cluster_autoscaler import STATUS_NAME, ConfigMap
from scheduler_core.model.karpenter import NodePool
from scheduler_core.model.kinds import AUTOSCALERS_ONLY, WATCHED
from scheduler_core.model.snapshot import Unread
from tests.support.build import node, pod
from tests.support.builders.autoscalers import node_claim, node_pool, pool_node
from tests.support.cli import run
from tests.support.cluster.add_ons import define_karpenter
from tests.support.cluster.api import ApiError, url_of
from tests.support.cluster.objects import node_of, ours, patch
from tests.support.cluster.rbac import allow, may
from tests.support.cluster.replica import live_loop
from tests.support.manifests import manifest
from tests.support.waiting import eventually

READ = ["list", "watch"]
FORMER = [kind.plural for kind in WATCHED if kind not in AUTOSCALERS_ONLY]
"""What RBAC granted before these kinds were read."""


def status_text(second, ready=1):
    probed = f'"2026-01-01T00:00:{second:02}Z"'
    health = f"  health:\n    ready: {ready}\n    lastProbeTime: {probed}\n"
    return {"status": f"time: 2026-01-01 00:00:{second:02}\nclusterWide:\n{health}"}


def config_map(name=STATUS_NAME):
    return manifest("v1", "ConfigMap", name, {"namespace": "kube-system"}, data=status_text(0))


@contextmanager
def following(kubeconfig, **options):
    """The informers, their first snapshot and the updates."""
    with Connection(Target(str(kubeconfig))) as connection:
        informers, updates = Informers(connection, (), options=ReflectorOptions(**options)), []
        try:
            yield informers, informers.start(updates.append), updates
        finally:
            informers.stop()


def present(snapshot, updates, *kinds):
    found = {(obj.kind, obj.name): True for obj in snapshot.objects if isinstance(obj, kinds)}
    found |= {
        (u.obj.kind, u.obj.name): not u.deleted for u in updates[:] if isinstance(u.obj, kinds)
    }
    return sorted(name for (_, name), exists in found.items() if exists)


def test_the_shipped_rbac_reads_them_and_no_other_config_map(plane, live_kubeconfig):
    define_karpenter(plane)
    plane.create_all([node_pool(), node_claim("soon"), config_map(), config_map("secrets")])
    for kubeconfig in (live_kubeconfig, plane.kubeconfig()):
        snapshot = read_cluster(Target(str(kubeconfig)))
        assert present(snapshot, [], *AUTOSCALERS_ONLY) == [STATUS_NAME, "general", "soon"]
        assert not snapshot.warnings
    asked = {"resource": "configmaps", "namespace": "kube-system"}
    assert not may(plane, verb="list", **asked)
    assert not may(plane, verb="get", name="secrets", **asked)


def test_crds_that_come_later_are_found_and_only_real_changes_are_passed_on(plane, live_kubeconfig):
    status = plane.create(config_map())
    with following(live_kubeconfig, max_refused_retry_seconds=0.2) as (informers, first, updates):
        assert (first.warnings, informers.health().connected) == ((), True)
        define_karpenter(plane)
        claim = plane.create(node_claim("soon", reached=()))
        eventually(lambda: present(first, updates, *AUTOSCALERS_ONLY) == [STATUS_NAME, "soon"])
        eventually(lambda: not present(first, updates, Unread))
        updates.clear()
        plane.create(config_map("secrets"))
        for second in (10, 20):
            patch(plane, status, data=status_text(second))
            plane.call("PATCH", f"{url_of(claim)}/status", {"status": {"imageID": str(second)}})
        patch(plane, status, data=status_text(30, ready=2))
        plane.call("PATCH", f"{url_of(claim)}/status", {"status": {"nodeName": "n1"}})
        eventually(lambda: len({update.obj.kind for update in updates}) == 2)
        last = {update.obj.kind: update.obj for update in updates}
        assert len(updates) == 2
        assert last["ConfigMap"].data.status == "clusterWide:\n  health:\n    ready: 2\n"
        assert last["NodeClaim"].status.node_name == "n1"


def test_former_rbac_schedules_as_before_and_warns_only_where_karpenter_shows(plane):
    define_karpenter(plane)
    allow(plane, FORMER, READ)
    allow(plane, ["pods/binding", "pods/status", "events"], ["create", "patch"])
    *_, web = plane.create_all(
        [node_pool(), node("n1"), pod("big", requests={"cpu": "99"}), ours("web")]
    )
    limited = plane.kubeconfig("limited")
    with live_loop(limited) as loop:
        eventually(lambda: node_of(plane, web))
        assert loop.status().health.warnings == ()
    plane.create(pool_node("n2"))
    said = " ".join(run("explain", "big", "--kubeconfig", str(limited)).output.split())
    assert "The cluster has Karpenter, but kscheduler may not list nodepools." in said
    assert "kubectl get nodepools.karpenter.sh" in said

    with following(limited, max_refused_retry_seconds=0.2) as (_, first, updates):
        allow(plane, [kind.plural for kind in AUTOSCALERS_ONLY], READ)
        eventually(lambda: present(first, updates, NodePool, Unread) == ["general"])


def test_the_status_is_read_by_one_who_may_list_config_maps_only_in_kube_system(plane):
    allow(plane, FORMER, READ)
    allow(plane, ["configmaps"], READ, namespace="kube-system")
    leaving = node("n1", taints=[{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}])
    plane.create_all([leaving, config_map()])
    limited = plane.kubeconfig("limited")
    with following(limited) as (_, first, updates):
        eventually(lambda: present(first, updates, ConfigMap) == [STATUS_NAME])
    view = ClusterView(read_cluster(Target(str(limited))))
    assert view.state.objects.of(ConfigMap)
    assert not view.warnings((), scaling=True)


def test_a_cluster_that_serves_only_v1beta1(plane, live_kubeconfig):
    define_karpenter(plane, "v1beta1")
    old = node_pool(disruption={"consolidationPolicy": "WhenUnderutilized", "expireAfter": "24h"})
    plane.create(old | {"apiVersion": "karpenter.sh/v1beta1"})
    (pool,) = read_cluster(Target(live_kubeconfig)).of(NodePool)
    assert pool.spec.template.spec.expire_after == "24h"
    assert pool.spec.disruption.consolidation_policy == "WhenEmptyOrUnderutilized"


@pytest.mark.parametrize("hangs", [pytest.param(True, marks=pytest.mark.full), False])
def test_a_conversion_webhook_that_is_down_holds_nothing_up(plane, live_kubeconfig, hangs):
    definition, _ = define_karpenter(plane, "v1beta1", "v1")
    plane.create(node_pool() | {"apiVersion": "karpenter.sh/v1beta1"})
    *_, web = plane.create_all([pool_node("n1"), ours("web")])

    def is_broken():
        try:
            return not plane.call("GET", "/apis/karpenter.sh/v1/nodepools")
        except ApiError:
            return True

    with socket.socket() as webhook:
        webhook.bind(("127.0.0.1", 0))
        address = {"url": f"https://127.0.0.1:{webhook.getsockname()[1]}/"}
        hook = {"clientConfig": address, "conversionReviewVersions": ["v1"]}
        patch(plane, definition, spec={"conversion": {"strategy": "Webhook", "webhook": hook}})
        eventually(is_broken)
        if hangs:
            webhook.listen(64)
        else:
            view = ClusterView(read_cluster(Target(live_kubeconfig)))
            gap = view.warnings((), scaling=True)[-1]
            assert "has not answered a request for nodepools" in gap.problem
        with following(live_kubeconfig, max_refused_retry_seconds=0.2) as (
            informers,
            first,
            updates,
        ):
            assert "NodePool" in present(first, [], Unread)
            with live_loop(live_kubeconfig):
                eventually(lambda: node_of(plane, web))
            assert informers.health().connected
            webhook.close()
            patch(plane, definition, spec={"conversion": {"strategy": "None", "webhook": None}})
            eventually(lambda: present(first, updates, NodePool, Unread) == ["general"])
