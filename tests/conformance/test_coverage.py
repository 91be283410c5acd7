"""A feature that the recordings never meet would pass the comparison whatever we did with it."""

import json
from functools import cache

import pytest

from tests.conformance.recording import COMMITTED, COMMITTED_SEEDS, key, load, path_of


@cache
def recordings(theme):
    return [load(path_of(COMMITTED, theme, seed)) for seed in COMMITTED_SEEDS]


def has_sidecar_port(pod):
    sidecars = [c for c in pod["spec"].get("initContainers", []) if c.get("restartPolicy")]
    return any("hostPort" in port for c in sidecars for port in c.get("ports", []))


def mentions(text):
    return lambda obj: text in json.dumps(obj)


PROBES = {
    "LimitRange defaults": ("admission", mentions("kubernetes.io/limit-ranger")),
    "sidecar ports": ("placement", has_sidecar_port),
    "generic ephemeral volumes": ("volumes", mentions("volumeClaimTemplate")),
    "claim templates": ("devices", mentions("resourceClaimTemplateName")),
    "StatefulSet owners": ("spread", mentions('"kind": "StatefulSet"')),
    "a second profile": ("profiles", mentions('"schedulerName": "packer"')),
    "a nomination": ("nominated", mentions("nominatedNodeName")),
}


@pytest.mark.parametrize(("theme", "has_feature"), PROBES.values(), ids=PROBES)
def test_a_pod_with_the_feature_got_as_far_as_a_node(theme, has_feature):
    assert any(
        has_feature(obj) and case.expected[name].outcome in ("fits", "preempts")
        for case in recordings(theme)
        for obj in case.served
        if obj["kind"] == "Pod" and (name := key(obj["metadata"])) in case.expected
    )


SURROUNDINGS = {
    "an in-place resize": ("resize", "Pod", "allocatedResources"),
    "an infeasible resize": ("resize", "Pod", "Infeasible"),
    "a VolumeAttachment": ("volumes", "VolumeAttachment", "persistentVolumeName"),
    "CSI migration": ("volumes", "CSINode", "migrated-plugins"),
    "a StatefulSet": ("spread", "StatefulSet", "selector"),
}


@pytest.mark.parametrize(("theme", "kind", "text"), SURROUNDINGS.values(), ids=SURROUNDINGS)
def test_the_api_server_kept_the_feature(theme, kind, text):
    objects = [obj for case in recordings(theme) for obj in case.served if obj["kind"] == kind]
    assert any(map(mentions(text), objects))


def test_extenders_rejected_nodes_and_scored_them():
    answers = [answer for case in recordings("extenders") for answer in case.expected.values()]
    assert any("finds it busy" in answer.message for answer in answers)
    assert any("Extender " in str(answer.scores) for answer in answers)
