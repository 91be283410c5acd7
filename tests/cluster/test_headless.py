import signal

from scheduler_core.model.kinds import CONTROLLERS_ONLY
from tests.support.build import node, pod
from tests.support.cli import run
from tests.support.cluster.kubelet import PROVISIONER, SELECTED_NODE, provision
from tests.support.cluster.objects import (
    LEASE,
    events_of,
    mounting,
    node_of,
    ours,
    patch,
    waiting_class,
)
from tests.support.cluster.rbac import kubeconfig_with, may, new_token, shipped
from tests.support.cluster.replica import QUICK_LEASE, replica
from tests.support.manifests import claim
from tests.support.waiting import eventually, throughout

DATA = claim("data", storageClassName="made")
USER = ours("user", volumes=mounting("data"))


def begin_a_slow_binding(plane):
    plane.create_all([waiting_class("made", PROVISIONER), DATA, USER])
    eventually(lambda: SELECTED_NODE in plane.get(DATA)["metadata"].get("annotations", {}))


def test_sigterm_finishes_bindings_in_flight_and_hands_over(plane, live_kubeconfig):
    plane.create(node("n1"))
    with replica(plane, live_kubeconfig) as one:
        one.reach("scheduling")
        begin_a_slow_binding(plane)
        one.process.terminate()
        eventually(lambda: one.entries("stopping"))
        throughout(lambda: one.process.poll() is None, 0.3)
        late = plane.create(ours("late"))
        provision(plane, plane.get(DATA), "n1")
        assert one.process.wait(60) == 0
    assert (node_of(plane, USER), node_of(plane, late)) == ("n1", None)
    assert events_of(plane, USER, "Scheduled")
    assert plane.get(LEASE)["spec"]["holderIdentity"] == ""


def test_a_leader_that_was_frozen_writes_nothing_more(plane, live_kubeconfig):
    plane.create(node("n1"))
    with replica(plane, live_kubeconfig, leaderElection=QUICK_LEASE) as one:
        one.reach("scheduling")
        begin_a_slow_binding(plane)
        one.process.send_signal(signal.SIGSTOP)
        frozen_lease = plane.get(LEASE)["spec"]
        patch(plane, LEASE, spec={"holderIdentity": "other", "leaseDurationSeconds": 3600})
        # Both are there to be bound at the instant that it wakes.
        provision(plane, plane.get(DATA), "n1")
        plane.create(ours("new"))

        def untouched():
            return not (node_of(plane, USER) or node_of(plane, ours("new")))

        throughout(untouched, frozen_lease["leaseDurationSeconds"])
        one.process.send_signal(signal.SIGCONT)
        one.reach("standby")
        throughout(untouched, 1)

        patch(plane, LEASE, spec={"holderIdentity": ""})
        eventually(lambda: node_of(plane, USER) and node_of(plane, ours("new")))


def test_live_off_and_on(plane, live_kubeconfig):
    def live(action):
        result = run("live", action, "--kubeconfig", live_kubeconfig)
        assert result.exit_code == 0
        return result.stdout.splitlines()

    assert live("status")[1].startswith("Nobody holds the Lease kube-system/kscheduler.")
    plane.create_all([node("n1"), ours("huge", requests={"cpu": "64"}), pod("not-ours")])
    with replica(plane, live_kubeconfig, leaderElection=QUICK_LEASE) as one:
        one.reach("scheduling")
        headline, leader, *waiting = live("off")
        assert headline.startswith("Binding is now switched off for kscheduler")
        assert leader.startswith(f"{plane.get(LEASE)['spec']['holderIdentity']} holds the Lease")
        assert waiting == ["1 pod is left waiting:", "  default/huge"]
        one.reach("switched off")
        web = plane.create(ours("web"))
        throughout(lambda: not node_of(plane, web), 0.5)
        assert live("status")[0] == "Binding is switched off for kscheduler."
        assert live("on")[0] == "Binding is allowed again for kscheduler."
        eventually(lambda: node_of(plane, web))


def test_conditions_that_a_pause_dropped_are_written_after_it(plane, live_kubeconfig):
    pods = [ours(f"huge-{number}", requests={"cpu": "64"}) for number in range(12)]
    plane.create_all([node("n1"), *pods])
    slowly = "--kube-api-qps=10", "--kube-api-burst=1"

    def told():
        return sum("conditions" in plane.get(one)["status"] for one in pods)

    with replica(plane, live_kubeconfig, *slowly, leaderElection=QUICK_LEASE) as one:
        eventually(told)
        run("live", "off", "--kubeconfig", live_kubeconfig)
        one.reach("switched off")
        run("live", "on", "--kubeconfig", live_kubeconfig)
        eventually(lambda: told() == len(pods))


def test_probes_metrics_and_logs(plane, relay):
    kubeconfig = kubeconfig_with(plane, {"token": new_token(plane)}, relay.url)
    plane.create_all([node("n1"), ours("web")])
    relay.blocked = True
    settings = {"leaderElection": {"leaderElect": True}, "clientConnection": {"qps": 7, "burst": 9}}
    flags = "--port=0", "--no-leader-elect", "--kube-api-qps=0"
    with replica(plane, kubeconfig, *flags, **settings) as one:
        assert [one.get(path).status for path in ("/healthz", "/readyz", "/")] == [200, 503, 404]
        eventually(lambda: one.entries("Cannot read the cluster"))
        relay.blocked = False
        (bound,) = eventually(lambda: one.entries("bound"))
        assert (bound["pod"], bound["node"]) == ("default/web", "n1")
        assert one.get("/readyz").data == b"scheduling\n"
        counted = b'scheduler_schedule_attempts_total{profile="kscheduler",result="scheduled"} 1.0'
        assert counted in one.get("/metrics").data
        (started,) = one.entries("starting")
        assert (started["leaderElect"], started["qps"], started["burst"]) == (False, 0, 9)
        relay.blocked = True
        relay.cut()
        eventually(lambda: one.get("/readyz").status == 503)


def test_missing_rights_and_a_dangerous_name_are_told_at_the_start(plane):
    with replica(plane, plane.kubeconfig("limited"), "--scheduler-name=default-scheduler") as one:
        (told,) = eventually(lambda: one.entries("This account may not"))
        assert {"create pods/binding", "list nodes"} < set(told["missing"])
        assert one.entries("TAKING EVERY POD")[0]["level"] == "warning"
        one.process.terminate()
        assert one.process.wait(60) == 0


def test_a_role_without_the_kinds_that_only_simulations_need_is_enough(plane, live_kubeconfig):
    [role] = [each for each in shipped("observe") if each["kind"] == "ClusterRole"]
    plurals = [kind.plural for kind in CONTROLLERS_ONLY]
    for rule in role["rules"]:
        rule["resources"] = [each for each in rule["resources"] if each not in plurals]
    patch(plane, role, rules=[rule for rule in role["rules"] if rule["resources"]])
    eventually(lambda: not may(plane, verb="list", resource="resourcequotas"))
    plane.create_all([node("n1"), ours("web")])
    with replica(plane, live_kubeconfig) as one:
        one.reach("scheduling")
        eventually(lambda: node_of(plane, ours("web")))
        notice = f"You may not list {', '.join(plurals)} across the cluster. Only simulations"
        eventually(lambda: one.entries(f"{notice} need them."))
