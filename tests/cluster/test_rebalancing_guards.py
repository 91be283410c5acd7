"""What keeps a run from doing harm. Each test has an app and two nodes of its own."""

import itertools
import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

import pytest

from scheduler_core.cluster.connection import Connection
from scheduler_core.cluster.eviction_lock import LOCK_NAME, LeaseLock
from scheduler_core.cluster.evictions import ApiEvictionClient
from scheduler_core.cluster.lease import read_lease
from scheduler_core.cluster.rate_limit import unguarded
from scheduler_core.cluster.rbac import (
    RbacPermission,
    missing_eviction_permissions,
    required_eviction_permissions,
)
from scheduler_core.cluster.target import Target
from scheduler_core.live.evict import MemoryProgressStore, Pace
from scheduler_core.model.decoding import decode_object
from scheduler_core.model.policy import PodDisruptionBudget
from scheduler_core.rebalance.policy import policy_from
from tests.cluster.test_access import granted
from tests.support.build import node
from tests.support.builders.evictions import policy_document
from tests.support.builders.explain import tied_to
from tests.support.builders.what_if import UNREADY, budget, workload
from tests.support.cluster.api import url_of
from tests.support.cluster.control_plane import running
from tests.support.cluster.flow_control import limit_seats
from tests.support.cluster.objects import patch, until_scheduler_says
from tests.support.cluster.rbac import DEPLOY, evicting_kubeconfig, kubeconfig_with, new_token
from tests.support.cluster.rebalancing import (
    PODS,
    READY,
    alive,
    apply,
    plan_for,
    pods_of,
    settle,
    witness,
)
from tests.support.cluster.relay import relay_to
from tests.support.dashboard.server import KSCHEDULER
from tests.support.manifests import manifest
from tests.support.waiting import eventually

NUMBERS = itertools.count()
ON_TERMINAL = """
import json, sys
from scheduler_core.cli.evict import Pace, apply_on_terminal
from scheduler_core.cluster.target import Target
from scheduler_core.rebalance.policy import policy_from
from tests.support.cluster.rebalancing import ENGINE, plan_for

kubeconfig, policy = sys.argv[1], policy_from(json.loads(sys.argv[2]))
plan = plan_for(kubeconfig, policy)
print(apply_on_terminal(plan, policy, ENGINE, Target(kubeconfig), Pace()).verdict)
"""


@pytest.fixture(scope="module")
def manager(module_api):
    with alive(module_api) as process:
        yield process


@pytest.fixture(scope="module")
def kubeconfig(module_api):
    return str(evicting_kubeconfig(module_api))


class Scene:
    """Two pods on a node that has since been tainted, and another node for them."""

    def __init__(self, api, kubeconfig, kind="Deployment"):
        self.api, self.kubeconfig = api, kubeconfig
        self.app = app = f"app{next(NUMBERS)}"
        self.old, self.new = (node(f"{app}-{n}", labels={"for": app}, status=READY) for n in "ab")
        self.workload = workload(app, 2, kind=kind, nodeSelector={"for": app})
        self.budget = budget(app, minAvailable=1)
        api.create_all([self.old, self.workload, self.budget])
        settle(api, {app: 2})
        api.create(self.new)
        patch(api, self.old, spec={"taints": [{"key": "retired", "effect": "NoSchedule"}]})
        until_scheduler_says(api, "untolerated taint", affinity=tied_to(f"{app}-a"))
        selector = {"matchLabels": {"app": app}}
        self.document = policy_document("RemovePodsViolatingNodeTaints", labelSelector=selector)
        self.policy = policy_from(self.document)
        self.uids = self.staying()

    def staying(self):
        pods = (pod["metadata"] for pod in pods_of(self.api, self.app))
        return {meta["uid"] for meta in pods if "deletionTimestamp" not in meta}

    def pod(self):
        return decode_object(pods_of(self.api, self.app)[0] | {"apiVersion": "v1", "kind": "Pod"})

    def plan(self):
        self.entries = plan_for(self.kubeconfig, self.policy).evictions
        assert {entry.uid for entry in self.entries} == self.uids
        return self

    def apply(self, ledger=None, **options):
        return apply(self.kubeconfig, self.entries, self.policy, ledger, **options)


@pytest.fixture
def scene(module_api, manager, kubeconfig):
    return Scene(module_api, kubeconfig)


class Meddling(MemoryProgressStore):
    """Does something between the first check and its eviction."""

    def __init__(self, deed):
        super().__init__()
        self._deeds = [deed]

    def claim(self, entry):
        if self._deeds:
            self._deeds.pop()()
        return super().claim(entry)


def states(summary):
    return [each.state for each in summary.progress]


def evict(connection, pod, grace_seconds=None):
    evictor = ApiEvictionClient(connection, "kube-system")
    try:
        return evictor.evict(pod, grace_seconds, "A test.", unguarded)
    finally:
        evictor.close()


def test_a_budget_tightened_after_the_check_is_a_real_429_and_the_next_check_sees_it(scene):
    heard = []

    def tighten():
        patch(scene.api, scene.budget, spec={"minAvailable": 2})
        eventually(lambda: scene.api.get(scene.budget)["status"]["observedGeneration"] == 2)
        eventually(lambda: (scene.app, 2) in heard)

    def hear(update):
        if isinstance(update.obj, PodDisruptionBudget):
            heard.append((update.obj.name, update.obj.spec.min_available))

    summary = scene.plan().apply(Meddling(tighten), hear=hear)
    assert states(summary) == ["refused", "skipped"]
    refused, skipped = summary.progress
    assert "would violate the pod's disruption budget" in refused.text
    assert f"{scene.app} needs 2 healthy pods and has 2" in refused.text
    assert skipped.text.startswith("A PDB forbids it")
    assert summary.verdict == "Evicted 0 of 2 pods. 1 was skipped and 1 was refused."
    assert scene.staying() == scene.uids
    counts = scene.api.call("GET", "/metrics").splitlines()
    assert any('code="429"' in line and 'subresource="eviction"' in line for line in counts)


def test_a_budget_that_is_not_counted_yet_is_no_refusal(scene, manager, kubeconfig):
    manager.send_signal(signal.SIGSTOP)
    try:
        patch(scene.api, scene.budget, spec={"minAvailable": 0})
        answer = evict(Connection(Target(kubeconfig)), scene.pod())
    finally:
        manager.send_signal(signal.SIGCONT)
    assert (answer.outcome, answer.retry_after_seconds) == ("later", 10)
    assert "still being processed" in answer.message


def test_a_busy_server_is_no_refusal_and_a_missing_right_is_a_failure(scene):
    api = scene.api
    connection, pod = Connection(Target(str(api.kubeconfig("limited")))), scene.pod()
    forbidden = evict(connection, pod)
    assert forbidden.outcome == "failed"
    assert "deploy/rbac-evict.yaml" in forbidden.message

    evictions = {"verbs": ["*"], "apiGroups": [""], "resources": ["pods/eviction"]}
    rule = {
        "subjects": [{"kind": "User", "user": {"name": "limited"}}],
        "resourceRules": [evictions | {"namespaces": ["*"]}],
    }
    limit_seats(api, [rule])
    with ThreadPoolExecutor(16) as pool:

        def crowd():
            return [a for a in pool.map(evict, [connection] * 32, [pod] * 32) if a != forbidden]

        answer = eventually(crowd)[0]
    assert (answer.outcome, answer.message) == ("later", "The API server is busy.")
    assert answer.retry_after_seconds >= 1


def test_a_pod_that_has_taken_over_the_name_is_left_alone(module_api, manager, kubeconfig):
    scene, heirs = Scene(module_api, kubeconfig, "StatefulSet").plan(), set()
    del scene.entries[1:]

    def replace_it():
        module_api.remove(manifest("v1", "Pod", scene.entries[0].pod.partition("/")[2]))
        settle(module_api, {scene.app: 2})
        heirs.update(scene.staying())

    for ledger in (Meddling(replace_it), None):
        [progress] = scene.apply(ledger).progress
        assert (progress.state, progress.text) == ("skipped", "It is gone already.")
        assert scene.staying() == heirs != scene.uids


def test_a_stranded_replacement_stops_the_run(scene):
    def take_the_room():
        patch(scene.api, scene.new, spec={"unschedulable": True})
        until_scheduler_says(scene.api, "were unschedulable", affinity=tied_to(f"{scene.app}-b"))

    summary = scene.plan().apply(Meddling(take_the_room), pace=Pace(0, pending_seconds=1))
    assert (states(summary), summary.finished) == (["stranded", "stopped"], False)
    assert "is still Pending after 1 s: 0/" in summary.verdict
    assert "were unschedulable" in summary.verdict
    assert scene.staying() & scene.uids == {scene.entries[1].uid}


def test_of_two_runs_at_once_one_is_refused_and_told_who_has_the_lock(scene):
    holding, refused = Event(), Event()
    waiting = Meddling(lambda: (holding.set(), refused.wait(60)))
    with witness(scene.api) as instants, ThreadPoolExecutor() as pool:
        first = pool.submit(scene.plan().apply, waiting, who="alice")
        assert holding.wait(60)
        ledger = MemoryProgressStore()
        second = scene.apply(ledger, who="bob")
        refused.set()
        assert states(first.result()) == ["done", "done"]
    assert second.verdict.startswith("Nothing was evicted. Another plan is being applied, by alice")
    assert (second.finished, ledger.progress) == (False, {})
    assert min(serving[scene.app] for serving in instants) == 1
    moved = scene.staying()
    assert states(scene.apply(who="bob")) == ["skipped", "skipped"]
    assert scene.staying() == moved


def test_the_lock_of_a_run_that_died_is_waited_out(module_api, kubeconfig):
    lease = manifest("coordination.k8s.io/v1", "Lease", LOCK_NAME, {"namespace": "kube-system"})
    lock = LeaseLock(Connection(Target(kubeconfig)), "kube-system", "alice", retry_seconds=0.1)
    try:
        assert lock.acquire(unguarded) == ""
        patch(module_api, lease, spec={"holderIdentity": "dead", "leaseDurationSeconds": 1})
        assert "by dead" in eventually(lock.why_not_held)
        lock.release()
        assert lock.acquire(unguarded) == ""
        assert module_api.get(lease)["spec"]["holderIdentity"].startswith("alice on ")
    finally:
        lock.release()


@pytest.mark.parametrize("lost", ["request", "answer"])
def test_an_eviction_that_is_lost_on_the_way_happens_once(scene, lost):
    api, pod = scene.api, scene.pod()
    stored = manifest("v1", "Pod", pod.name)
    with relay_to(api) as relay:
        connection = Connection(
            Target(str(kubeconfig_with(api, {"token": new_token(api)}, relay.url)))
        )
        connection.request("GET", url_of(stored))
        relay.spoil(lost)
        assert evict(connection, pod, grace_seconds=7).outcome == "evicted"
    since = {"resourceVersion": pod.metadata.resource_version, "labelSelector": f"app={scene.app}"}
    with closing(
        Connection(Target(scene.kubeconfig)).stream(PODS, since | {"watch": 1}, 60)
    ) as history:
        metas = (json.loads(line)["object"]["metadata"] for line in history)
        assert next(m for m in metas if "deletionTimestamp" in m)["deletionGracePeriodSeconds"] == 7
    assert scene.staying() & scene.uids == scene.uids - {pod.metadata.uid}


def test_deploy_grants_what_is_checked_and_no_more(module_api, kubeconfig):
    # Without it a plan still runs, and spares the pods that name kscheduler.
    optional = RbacPermission("get", "coordination.k8s.io", "leases", "kube-system", "kscheduler")
    assert granted("evict") == {*required_eviction_permissions(), optional} - granted("observe")
    assert missing_eviction_permissions(Connection(Target(kubeconfig))) == []
    [*_, last] = missing_eviction_permissions(Connection(Target(kubeconfig)), "other")
    assert last == "create leases.coordination.k8s.io in other"


def test_without_the_rights_a_run_names_them_and_does_not_begin(scene):
    summary = apply(scene.api.kubeconfig("limited"), scene.plan().entries, scene.policy)
    assert summary.verdict.startswith("Nothing was evicted. This account may not create pods/evic")
    assert "deploy/rbac-evict.yaml" in summary.verdict


def test_the_terminal_is_told_each_step_and_a_signal_stops_it_cleanly(scene):
    command = [sys.executable, "-c", ON_TERMINAL, scene.kubeconfig, json.dumps(scene.document)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with running(command, text=True, cwd=DEPLOY.parent, **pipes) as process:
        done = next(line for line in process.stderr if " done: " in line)
        process.terminate()
        verdict, _ = process.communicate(timeout=60)
    assert done.startswith(f"[1/2] default/{scene.app}-")
    assert done.endswith(f"Its replacement is Ready on {scene.app}-b, as predicted.\n")
    assert verdict.startswith("Stopped after evicting 1 of 2 pods. It was interrupted.")
    assert len(scene.staying() & scene.uids) == 1
    assert read_lease(Connection(Target(scene.kubeconfig)), "kube-system", LOCK_NAME).holder == ""


def test_the_command_plans_and_applies(scene, tmp_path):
    (tmp_path / "policy.json").write_text(json.dumps(scene.document))
    command = [KSCHEDULER, "rebalance", "--policy", tmp_path / "policy.json", "-o", "json"]
    command += ["--kubeconfig", scene.kubeconfig, "--pause-seconds", "0"]
    assert json.loads(subprocess.check_output(command))["applied"] is None
    assert scene.staying() == scene.uids
    applied = json.loads(subprocess.check_output([*command, "--apply"]))["applied"]
    assert applied["verdict"] == "Evicted 2 of 2 pods. 2 of 2 replacements landed as predicted."
    assert {pod["spec"]["nodeName"] for pod in pods_of(scene.api, scene.app)} == {f"{scene.app}-b"}


@pytest.mark.usefixtures("manager")
def test_an_ordered_stateful_set_really_waits_for_an_earlier_pod(module_api, kubeconfig):
    scene = Scene(module_api, kubeconfig, "StatefulSet")
    module_api.remove(scene.budget)
    first, second = (f"{PODS}/{scene.app}-{ordinal}" for ordinal in range(2))
    sick = module_api.call("GET", first)
    sick["status"]["conditions"] = UNREADY["conditions"]
    module_api.call("PUT", f"{first}/status", sick)
    assert [e.obstacle for e in plan_for(kubeconfig, scene.policy).candidates] == ["", "noPlace"]
    module_api.call("DELETE", second)
    eventually(lambda: len(pods_of(module_api, scene.app)) == 1)
    time.sleep(1)
    assert len(pods_of(module_api, scene.app)) == 1
