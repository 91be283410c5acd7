"""The commands that carry a fix out."""

import json
import subprocess

import pytest

from tests.support.build import HOSTNAME, ZONE, node, pod
from tests.support.builders.fixes import (
    PREFERRED,
    TAINT,
    TOLERATION,
    findings,
    fix_of,
    owner,
    rule,
    spec_patch,
    web,
    workload,
)
from tests.support.kubectl import parse
from tests.support.manifests import (
    SERVED,
    anti_affinity,
    container,
    manifest,
    node_affinity,
    spread,
)

TAINTED = node("a", taints=[TAINT])
OWN = {"key": "own", "operator": "Exists"}

CALLS = {
    "Deployment": [("patch", "Deployment", False)],
    "StatefulSet": [("patch", "StatefulSet", False), ("delete", "Pod", False)],
    "DaemonSet": [("patch", "DaemonSet", False), ("delete", "Pod", False)],
    "ReplicaSet": [("patch", "ReplicaSet", False), ("delete", "Pod", False)],
    "ReplicationController": [("patch", "ReplicationController", False), ("delete", "Pod", False)],
    "Job": [("patch", "Job", True)],
    "Pod": [("patch", "Pod", True)],
}


def calls(fix):
    return [(call.verb, call.kind, call.recreates) for call in map(parse, fix.commands)]


@pytest.mark.parametrize(("kind", "expected"), CALLS.items(), ids=CALLS)
def test_each_kind_is_changed_in_its_own_way(kind, expected):
    fix = fix_of("nodeSelector", node("a"), web(kind, nodeSelector={"disk": "ssd"}))
    assert calls(fix) == expected
    assert spec_patch(fix) == {"nodeSelector": {"disk": None}}
    assert any("recreated" in effect for effect in fix.side_effects) == expected[0][2]


def test_a_cron_job_is_patched_with_its_job():
    job = workload("Job", owner("CronJob", "nightly"))
    later, now = map(parse, fix_of("toleration", TAINTED, job, web("Job")).commands)
    assert (later.kind, later.name, now.kind) == ("CronJob", "nightly", "Job")
    assert later.patch == {"spec": {"jobTemplate": now.patch}}


def test_a_look_alike_of_another_group_is_not_patched():
    theirs = pod("web", meta=owner("StatefulSet", api_version="apps.kruise.io/v1beta1"))
    fix = fix_of("toleration", TAINTED, theirs)
    assert calls(fix) == [("patch", "Pod", False)]
    assert "StatefulSet web owns the pod" in fix.side_effects[-1]


def test_a_bare_pod_gets_a_toleration_in_place_and_keeps_all_it_has():
    fix = fix_of("toleration", TAINTED, web("Pod"))
    keys = [toleration["key"].split("/")[-1] for toleration in spec_patch(fix)["tolerations"]]
    assert (calls(fix), keys) == (
        [("patch", "Pod", False)],
        ["not-ready", "unreachable", "dedicated"],
    )


def test_a_template_keeps_its_tolerations_and_gets_none_from_admission():
    added = {"scheduling": {"tolerations": [{"key": "vm", "operator": "Exists"}]}}
    runtime = manifest("node.k8s.io/v1", "RuntimeClass", "vm", **added)
    fix = fix_of("toleration", TAINTED, runtime, web(tolerations=[OWN], runtimeClassName="vm"))
    assert spec_patch(fix) == {"tolerations": [OWN, TOLERATION]}


def test_a_daemon_set_gets_none_of_its_controllers_tolerations():
    borne = {
        "key": "node.kubernetes.io/disk-pressure",
        "operator": "Exists",
        "effect": "NoSchedule",
    }
    tie = node_affinity({"matchFields": [rule("metadata.name", "In", "a")]})
    fix = fix_of("toleration", TAINTED, web("DaemonSet", tolerations=[borne], affinity=tie))
    assert spec_patch(fix) == {"tolerations": [TOLERATION]}


def test_a_webhooks_toleration_counts_but_stays_out_of_the_template():
    both = node("a", taints=[TAINT, TAINT | {"key": "own"}])
    fix = fix_of("toleration", both, workload(), web(tolerations=[OWN]))
    assert spec_patch(fix) == {"tolerations": [TOLERATION]}


def test_label_keys_are_not_frozen_into_a_template():
    term = {"topologyKey": HOSTNAME, "labelSelector": {}, "matchLabelKeys": ["app"]}
    other = pod("other", on="a", labels={"app": "web"})
    fix = fix_of("podAntiAffinity", node("a"), other, web(affinity=anti_affinity(**term)))
    preferred = spec_patch(fix)["affinity"]["podAntiAffinity"][PREFERRED]
    assert preferred == [{"weight": 100, "podAffinityTerm": term}]


def test_constraints_with_one_key_are_replaced_whole():
    soft = spread(topologyKey=ZONE, whenUnsatisfiable="ScheduleAnyway")
    waiting = web(topologySpreadConstraints=[soft, spread(topologyKey=ZONE)])
    patch = spec_patch(fix_of("spread", node("a"), waiting))
    assert patch == {"topologySpreadConstraints": [soft, {"$patch": "replace"}]}


def test_a_template_that_has_moved_on_is_brought_back_to_the_tested_pod():
    template = workload(containers=[container({"cpu": "64"})])
    found = findings(TAINTED, template, web(requests={"cpu": "1"}))
    [main] = spec_patch(found.fixes[0])["containers"]
    assert main["resources"] == {"requests": {"cpu": "1"}}
    assert "The patch also gives the template this pod's resources." in found.fixes[0].side_effects
    assert "differs from this pod in resources" in found.notes[0]


def test_a_shell_reads_cluster_text_as_text():
    odd = "it's $(echo run) `echo run` \" ; \n"
    tainted = node("a", taints=[TAINT | {"value": odd}])
    tainted["metadata"] |= SERVED
    [command] = findings(tainted, web(), kubectl_flags=[f"--context={odd}"]).fixes[0].commands
    script = f"kubectl() {{ printf '%s\\0' \"$@\"; }}; {command}"
    words = subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=True).stdout
    context, *_, patch, _ = words.split("\0")
    assert context == f"--context={odd}"
    assert json.loads(patch)["spec"]["template"]["spec"]["tolerations"][0]["value"] == odd
