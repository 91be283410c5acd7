"""Live mode while the API server refuses its writes, or a webhook keeps them waiting."""

from datetime import UTC, datetime

import msgspec

from benchmarks.contention import overfilled_nodes
from tests.support.build import node, pod
from tests.support.cluster.flow_control import FLOW_CONTROL, limit_seats
from tests.support.cluster.objects import node_of, ours
from tests.support.cluster.replica import live_loop
from tests.support.cluster.webhooks import hanging_bindings
from tests.support.manifests import manifest
from tests.support.waiting import eventually

RBAC = "rbac.authorization.k8s.io"


def grant(plane, role):
    reference = {"apiGroup": RBAC, "kind": "ClusterRole", "name": role}
    subjects = [{"apiGroup": RBAC, "kind": "User", "name": "limited"}]
    fields = {"roleRef": reference, "subjects": subjects}
    plane.create(manifest(f"{RBAC}/v1", "ClusterRoleBinding", f"limited-{role}", **fields))


def test_the_status_says_that_bindings_are_forbidden_until_they_are_not(plane):
    grant(plane, "kscheduler-observe")
    _, web, gone = plane.create_all([node("n1"), ours("web"), ours("gone")])
    began = datetime.now(UTC)
    with live_loop(plane.kubeconfig("limited")) as loop:

        def failures():
            return msgspec.to_builtins(loop.status()).get("bindingFailures") or {"pods": 0}

        eventually(lambda: failures()["pods"] == 2, 30)
        found = loop.status().binding_failures
        assert 'cannot create resource "pods/binding"' in found.reason
        assert found.total
        assert began < found.since < datetime.now(UTC)
        plane.remove(gone)
        eventually(lambda: failures()["pods"] == 1)
        grant(plane, "kscheduler-live")
        eventually(lambda: node_of(plane, web) and not failures()["pods"])


def test_bindings_that_hang_in_one_namespace_hold_up_no_other(plane, live_kubeconfig):
    stuck = [ours(f"stuck-{number}", meta={"namespace": "hung"}) for number in range(100)]
    plane.create_all([manifest("v1", "Namespace", "hung"), node("n1")])
    # An idle API server lends seats to others, and takes up to 10 s to get them back. These shares
    # fix those of ServiceAccounts at the 24 that it never lends.
    accounts = plane.call("GET", f"{FLOW_CONTROL}/flowschemas/service-accounts")["spec"]["rules"]
    limit_seats(plane, accounts, shares=10, queue=True)
    with hanging_bindings(plane, "hung"):
        plane.create_all(stuck)
        with live_loop(live_kubeconfig):
            web = plane.create(ours("web"))
            # The API server gives up on a binding after 10 s, so no hung one has ended by then.
            eventually(lambda: node_of(plane, web), 9)
            assert not any(node_of(plane, each) for each in stuck[::10])


def test_a_burst_shared_with_kube_scheduler_overfills_no_node(plane, live_kubeconfig):
    def overfilled():
        with plane.scratch():
            return overfilled_nodes(plane, clients=4)

    with plane.scheduler(), live_loop(live_kubeconfig):
        with plane.scratch():
            *_, theirs = plane.create_all([node("n"), pod("first")])
            eventually(lambda: node_of(plane, theirs))
        # The race cannot be closed, only made rare.
        assert sorted(overfilled() for _ in range(3))[:2] == [0, 0]
