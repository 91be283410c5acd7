"""Printed fixes, run by a shell with the real kubectl, and judged by the real kube-scheduler."""

import os
import random
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.conformance.fixing import Trial, case_in
from tests.conformance.recording import COMMITTED, key, path_of
from tests.conformance.stage import Stage
from tests.support.build import HOSTNAME, ZONE, node, pod
from tests.support.builders.fixes import TAINT
from tests.support.cli import as_json
from tests.support.cluster.api import ApiError, url_of
from tests.support.cluster.control_plane import binary
from tests.support.cluster.kubelet import kubelets
from tests.support.cluster.objects import until_scheduler_says
from tests.support.cluster.webhooks import refuse_new
from tests.support.kubectl import parse
from tests.support.manifests import anti_affinity, container, manifest, priority_class, spread
from tests.support.waiting import eventually

EXPENDABLE = {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}
SPREADS = ("ScheduleAnyway", "DoNotSchedule")
CONTROLLERS = ("deployment", "replicaset", "statefulset", "job", "garbage-collector")


def carry_out(api, fix):
    path = f"{Path(binary('kubectl')).parent}{os.pathsep}{os.environ['PATH']}"
    env = {"PATH": path, "KUBECONFIG": str(api.kubeconfig()), "HOME": str(api.folder)}
    for command in fix["commands"]:
        done = subprocess.run(
            ["sh", "-c", command], env=env, capture_output=True, text=True, timeout=60
        )
        assert done.returncode == 0, (command, done.stderr)


def pods(api, app):
    return api.call("GET", f"/api/v1/namespaces/default/pods?labelSelector=app%3D{app}")["items"]


def is_refused(found):
    return any(c.get("reason") == "Unschedulable" for c in found["status"].get("conditions", []))


def owning(kind, app, **spec):
    """Its pods go only to nodes with their own label, so that the cases do not meet."""
    labels = {"app": app}
    spec = {"containers": [container()]} | spec
    spec["nodeSelector"] = {"case": app} | spec.get("nodeSelector", {})
    if kind == "Pod":
        return pod(app, labels=labels, **spec)
    if kind == "Job":
        template = {"metadata": {"labels": labels}, "spec": spec | {"restartPolicy": "Never"}}
        return manifest("batch/v1", kind, app, spec={"template": template})
    template = {"metadata": {"labels": labels}, "spec": spec}
    whole = {"selector": {"matchLabels": labels}, "template": template}
    return manifest("apps/v1", kind, app, spec=whole)


def home(app, **fields):
    return node(app, labels={"case": app}, **fields)


def cases():
    """By app: the kinds of change to carry out, and the objects."""
    own = {"key": "own", "operator": "Exists"}
    sidecar = container({"cpu": "2"}, name="proxy", restartPolicy="Always")
    init = [sidecar, container(limits={"cpu": "9"}, name="setup")]
    keyed = {"labelSelector": {}, "matchLabelKeys": ["app"]}
    twice = [spread(topologyKey=ZONE, whenUnsatisfiable=w, **keyed) for w in SPREADS]
    ports = [container(ports=[{"name": "http", "containerPort": 8080, "hostPort": 80}])]
    return {
        "tolerant": (
            ["request", "toleration"],
            home("tolerant", taints=[TAINT, TAINT | {"key": "own"}]),
            owning(
                "Deployment",
                "tolerant",
                tolerations=[own],
                containers=[container(limits={"cpu": "4"})],
                initContainers=init,
            ),
        ),
        "spread": (
            ["spread"],
            home("spread"),
            owning("Deployment", "spread", topologySpreadConstraints=twice),
        ),
        "ported": (
            ["hostPort", "uncordon"],
            home("ported", unschedulable=True),
            pod("holder", on="ported", containers=ports),
            owning("StatefulSet", "ported", containers=ports),
        ),
        "batch": (
            ["request"],
            home("batch", extra={"nvidia.com/gpu": "2"}),
            owning("Job", "batch", containers=[container(limits={"nvidia.com/gpu": "3"})]),
        ),
        "bare": (
            ["priority"],
            home("bare", extra={"pods": "1"}),
            priority_class("high", 10),
            pod("victim", on="bare", terminationGracePeriodSeconds=0, meta=EXPENDABLE),
            owning("Pod", "bare", affinity=anti_affinity(topologyKey=HOSTNAME, **keyed)),
        ),
    }


@contextmanager
def starting_on(api, objects, *controllers):
    """A scheduler that ran earlier could judge a pod before it hears of what is in its way."""
    api.create_all(objects)
    with api.scheduler(), api.controller_manager(*(f"{name}-controller" for name in controllers)):
        yield


def test_workloads_that_are_patched_get_their_node(api):
    planned = cases()
    with starting_on(api, [obj for _, *each in planned.values() for obj in each], *CONTROLLERS):
        eventually(lambda: all(any(map(is_refused, pods(api, app))) for app in planned))
        argv = "explain", "--pending", "--fixes", "--kubeconfig", str(api.kubeconfig())
        decisions = as_json(*argv)["decisions"]
        for app, (kinds, *_) in planned.items():
            [decision] = [d for d in decisions if d["pod"].startswith(f"default/{app}")]
            fix = next(
                fix
                for fix in decision["fixes"]
                if sorted(change["kind"] for change in fix["changes"]) == kinds
                and fix["node"] == app
            )
            assert all("--kubeconfig=" in command for command in fix["commands"])
            carry_out(api, fix)
        for app in planned:
            eventually(lambda app=app: app in [p["spec"].get("nodeName") for p in pods(api, app)])
        [ported] = pods(api, "ported")
        assert ported["spec"]["containers"][0]["ports"][0]["name"] == "http"


def test_a_fix_that_is_run_late_deletes_no_running_pod(api):
    db = owning("StatefulSet", "db", nodeSelector={"a": "b"})
    with starting_on(api, [home("db"), db], "statefulset"):
        eventually(lambda: any(map(is_refused, pods(api, "db"))))
    argv = "explain", "--pending", "--fixes", "--kubeconfig", str(api.kubeconfig())
    [decision] = as_json(*argv)["decisions"]
    [waiting] = pods(api, "db")
    status = "/api/v1/namespaces/default/pods/db-0/status"
    api.call("PATCH", status, {"status": {"phase": "Running"}})
    carry_out(api, decision["fixes"][0])
    assert [each["metadata"]["uid"] for each in pods(api, "db")] == [waiting["metadata"]["uid"]]


def test_the_moves_that_make_room_give_the_pod_its_node(api):

    def sized(kind, app, cpu, **spec):
        made = owning(
            kind, app, containers=[container({"cpu": cpu})], nodeSelector={"case": "room"}
        )
        return made | {"spec": made["spec"] | spec}

    def placed(app):
        return [p["spec"].get("nodeName") for p in pods(api, app)]

    first = [
        home("room"),
        sized("Deployment", "web", "500m", replicas=2),
        sized("StatefulSet", "db", "1"),
        sized("Pod", "fixed", "2", nodeName="other"),
    ]
    with starting_on(api, first, *CONTROLLERS), kubelets(api):
        eventually(lambda: placed("web") + placed("db") == ["room"] * 3)
        api.create(node("other", labels={"case": "room"}))
        until_scheduler_says(api, "0/2 nodes")
        api.create(sized("Pod", "big", "3500m"))
        eventually(lambda: any(map(is_refused, pods(api, "big"))))
        argv = "explain", "default/big", "--fixes", "--kubeconfig", str(api.kubeconfig())
        fix = as_json(*argv)["decisions"][0]["fixes"][0]
        assert fix["title"] == "Make room on room by moving 2 pods"
        carry_out(api, fix)
        eventually(lambda: placed("big") == ["room"])
        eventually(
            lambda: sorted(map(str, placed("web") + placed("db"))) == ["other", "other", "room"]
        )


def test_the_fixes_for_stalls_end_them(api):
    apart = anti_affinity(topologyKey=HOSTNAME, labelSelector={"matchLabels": {"app": "apart"}})
    capped = {"scopeName": "PriorityClass", "operator": "In", "values": ["capped"]}
    limits = {"hard": {"requests.cpu": "200m"}, "scopeSelector": {"matchExpressions": [capped]}}
    # By app: the kind of fix, the workload's kind, its first request, and the rest of its spec.
    planned = {
        "apart": ("maxUnavailable", "Deployment", "100m", {"affinity": apart}),
        "capped": ("quota", "Deployment", "100m", {"priorityClassName": "capped"}),
        "stale": ("deletePod", "StatefulSet", "64", {}),
    }

    def made(app, cpu):
        _, kind, _, spec = planned[app]
        found = owning(kind, app, containers=[container({"cpu": cpu})], **spec)
        return found | {"spec": found["spec"] | {"replicas": 2}}

    def serving(app):
        found = (p for p in pods(api, app) if p["status"]["phase"] == "Running")
        return [p["spec"]["containers"][0]["resources"]["requests"]["cpu"] for p in found]

    def stalled(*flags):
        argv = "explain", "--pending", *flags, "--kubeconfig", str(api.kubeconfig())
        return {each["workload"].split("/")[2]: each for each in as_json(*argv)["stalled"]}

    nodes = [*map(home, planned), node("second", labels={"case": "apart"})]
    with starting_on(api, nodes, *CONTROLLERS[:3], "resourcequota"), kubelets(api):
        quota = api.create(manifest("v1", "ResourceQuota", "capped", spec=limits))
        api.create(priority_class("capped", 1))
        eventually(lambda: api.get(quota)["status"].get("used"))
        api.create_all([made(app, first) for app, (_, _, first, _) in planned.items()])
        eventually(lambda: serving("apart") == serving("capped") == ["100m"] * 2)
        eventually(lambda: any(map(is_refused, pods(api, "stale"))))
        for app in planned:
            new = made(app, "150m")
            api.call("PATCH", url_of(new), {"spec": new["spec"]})
        eventually(lambda: stalled().keys() == planned.keys())
        assert not any("150m" in serving(app) for app in planned)
        for app, stall in stalled("--fixes").items():
            fix = stall["fixes"][0]
            assert [change["kind"] for change in fix["changes"]] == [planned[app][0]]
            carry_out(api, fix)
        eventually(lambda: all(serving(app) == ["150m"] * 2 for app in planned))
        assert stalled() == {}


@pytest.mark.parametrize("theme", ["admission", "mixed", "devices"])
def test_kube_scheduler_confirms_a_sample_of_the_recordings_fixes(api, theme):
    """Each probe is made a bare pod, since the recordings' workloads run no replicas."""
    case = case_in(path_of(COMMITTED, theme, 1))
    assert case.config is None
    probes = {}
    for obj in case.authored + case.served:
        if obj["kind"] == "Pod" and key(obj["metadata"]) in case.probes:
            obj["metadata"].pop("ownerReferences", None)
            probes.setdefault(key(obj["metadata"]), obj)
    others = [obj for obj in case.authored if obj not in probes.values()]
    plain = [name for name in case.unschedulable if "status" not in probes[name]]
    confirmed = 0
    Stage(api, others)
    for name in random.Random(1).sample(plain, 5):
        harmless = (f for f in Trial(case, name).fixes() if _leaves_no_trace(f))
        if (fix := next(harmless, None)) is None:
            continue
        api.create(probe := probes[name])
        with api.scheduler():
            eventually(lambda probe=probe: is_refused(api.get(probe)))
            carry_out(api, fix)
            placed = eventually(lambda probe=probe: api.get(probe)["spec"].get("nodeName"))
        assert placed in Trial(case, name).best_nodes(fix), fix["title"]
        _take_away(api, probe, others)
        confirmed += 1
    assert confirmed >= 3


def _take_away(api, probe, others):
    """No controller is there to free its devices."""
    api.remove(probe)
    for obj in others:
        if obj["kind"] == "ResourceClaim" and obj["metadata"]["name"].startswith(
            f"{probe['metadata']['name']}-"
        ):
            freed = {"status": {"allocation": None, "reservedFor": None}}
            api.call("PATCH", f"{url_of(obj)}/status", freed)


def _leaves_no_trace(fix):
    """The next probe must find the cluster as it was."""
    if fix["changes"][0]["kind"] == "move":
        return False
    own = all(parse(command).kind != "Node" for command in fix["commands"])
    return own and not fix["addsNode"] and not fix["victims"]


@pytest.mark.parametrize(("kind", "group"), [("Job", "batch"), ("Pod", "")])
def test_nothing_is_lost_if_the_recreated_object_is_refused(api, kind, group):
    made = owning(kind, "kept", containers=[container({"cpu": "9"})])

    def is_refused_now():
        trial = made | {"metadata": made["metadata"] | {"name": "trial"}}
        try:
            api.call("POST", f"{url_of(made, named=False)}?dryRun=All", trial)
        except ApiError:
            return True

    with starting_on(api, [home("kept"), made], "job", "garbage-collector"):
        before = api.get(made)
        eventually(lambda: any(map(is_refused, pods(api, "kept"))))
        argv = "explain", "--pending", "--fixes", "--kubeconfig", str(api.kubeconfig())
        fix = as_json(*argv)["decisions"][0]["fixes"][0]
        refuse_new(api, group, f"{kind.lower()}s", is_refused_now)
        with pytest.raises(AssertionError, match="denied request"):
            carry_out(api, fix)
        assert api.get(made)["metadata"]["uid"] == before["metadata"]["uid"]
