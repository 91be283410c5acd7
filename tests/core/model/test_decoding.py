import json
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler_core.model.decoding import convert, decode_json, decode_object, to_manifest
from scheduler_core.model.errors import InputError
from scheduler_core.model.meta import Struct
from scheduler_core.model.pod import Pod
from scheduler_core.model.typos import find_typos
from tests.support.builders.admission import ACCEPTED, CLUSTER
from tests.support.manifests import anti_affinity, container, manifest, pod, spread

CPU = "spec.containers[0].resources.requests.cpu"
SKEW = "spec.topologySpreadConstraints[0].maxSkew"

SAME = {
    "nulls": (pod(tolerations=None, nodeName=None, volumes=[None]), pod()),
    "empty values of the wrong sort": (pod(tolerations={}, nodeSelector=[], affinity=""), pod()),
    "null time": (pod(meta={"creationTimestamp": None}), pod()),
    "numbers as quantities": (
        pod(overhead={"cpu": 0.5, "memory": 1e9}),
        pod(overhead={"cpu": "500m", "memory": "1G"}),
    ),
    "label values": (
        pod(nodeSelector={"a": 1, "b": True, "c": None}),
        pod(nodeSelector={"a": "1", "b": "true", "c": ""}),
    ),
    "quoted values": (pod(priority="5", hostNetwork="true"), pod(priority=5, hostNetwork=True)),
}

WRONG = {
    "quantity": (pod(containers=[container({"cpu": "2 cores"})]), CPU, "is not a quantity"),
    "negative": (pod(containers=[container({"cpu": -1})]), CPU, "is negative"),
    "boolean amount": (pod(containers=[container({"cpu": True})]), CPU, "must be a quantity"),
    "mapping for a list": (pod(containers=container()), "spec.containers", "must be a list"),
    "choice": (pod(tolerations=[{"effect": "Never"}]), "spec.tolerations[0].effect", "NoSchedule"),
    "range": (pod(topologySpreadConstraints=[spread(maxSkew=0)]), SKEW, "at least 1"),
    "absent": (pod(topologySpreadConstraints=[spread(maxSkew=None)]), SKEW, "is required"),
    "time": (pod(meta={"creationTimestamp": "noon"}), "metadata.creationTimestamp", "a time"),
    "block for text": (pod(nodeName={"password": "hunter2"}), "spec.nodeName", "not a mapping"),
}


def from_json(obj):
    return decode_json(json.dumps(obj).encode(), Pod)


@pytest.mark.parametrize("decode", [decode_object, from_json])
@pytest.mark.parametrize("name", SAME)
def test_loose_forms_equal_strict_ones(name, decode):
    loose, strict = SAME[name]
    assert decode(loose) == decode_object(strict)


@pytest.mark.parametrize("decode", [decode_object, from_json])
@pytest.mark.parametrize("name", WRONG)
def test_errors_name_object_and_field(name, decode):
    obj, field, words = WRONG[name]
    with pytest.raises(InputError, match=words) as error:
        decode(obj)
    assert (error.value.obj, error.value.field) == ("Pod default/web", field)
    assert "hunter2" not in str(error.value)


def test_manifests_round_trip():
    for obj in map(decode_object, [*CLUSTER, *ACCEPTED.values()]):
        assert decode_object(to_manifest(obj)) == obj


def test_secrets_are_not_kept():
    meta = {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}}
    secretive = container(env=[{"name": "A", "value": "hunter2"}], command=["hunter2"])
    assert "hunter2" not in str(to_manifest(decode_object(pod(meta=meta, containers=[secretive]))))


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    scheduler_name: str = ""
    args: Any = None
    inner: tuple["Settings", ...] = ()


def test_an_unknown_field_gets_the_closest_name():
    with pytest.raises(InputError) as error:
        convert({"inner": [{"shedulerName": "a"}]}, Settings)
    expected = "inner[0].shedulerName: is not a known field; did you mean schedulerName?"
    assert str(error.value) == expected


def test_untyped_fields_pass_through():
    assert convert({"inner": None, "args": {"a": [None]}}, Settings).args == {"a": [None]}


def device_claim(version, request):
    spec = {"devices": {"requests": [{"name": "gpu", **request}]}}
    return manifest(f"resource.k8s.io/{version}", "ResourceClaim", "c", spec=spec)


WISH = {"deviceClassName": "gpu", "count": 2}
TEMPLATE = {"template": {"metadata": {"labels": {"app": "web"}}}}
UPGRADES = {
    "selector from the template": (
        manifest("extensions/v1beta1", "ReplicaSet", "r", spec=TEMPLATE),
        manifest(
            "apps/v1",
            "ReplicaSet",
            "r",
            spec=TEMPLATE | {"selector": {"matchLabels": {"app": "web"}}},
        ),
    ),
    "an empty budget selected nothing": (
        manifest("policy/v1beta1", "PodDisruptionBudget", "b", spec={"selector": {}}),
        manifest("policy/v1", "PodDisruptionBudget", "b"),
    ),
    "v1beta1 request": (device_claim("v1beta1", WISH), device_claim("v1", {"exactly": WISH})),
    "v1beta2 request": (
        device_claim("v1beta2", {"exactly": WISH}),
        device_claim("v1", {"exactly": WISH}),
    ),
    "event": (
        manifest("events.k8s.io/v1", "Event", "e", note="full", regarding={"name": "web"}),
        manifest("v1", "Event", "e", message="full", involvedObject={"name": "web"}),
    ),
    "an event's source and count": (
        manifest("events.k8s.io/v1", "Event", "e", reportingController="a", deprecatedCount=3)
        | {"deprecatedSource": {"component": "b"}},
        manifest("v1", "Event", "e", reportingComponent="a", count=3, source={"component": "b"}),
    ),
}


@pytest.mark.parametrize("name", UPGRADES)
def test_old_versions_are_upgraded(name):
    old, current = UPGRADES[name]
    model = type(decode_object(current))
    assert decode_object(old) == decode_object(current)
    assert decode_json(json.dumps(old).encode(), model, old["apiVersion"]) == decode_object(current)


@pytest.mark.parametrize(
    ("obj", "strays"),
    [
        (pod(nodeSelecter={}), {"spec.nodeSelecter": "the field is called nodeSelector"}),
        (pod() | {"tolerations": []}, {"tolerations": "it belongs under spec"}),
        (
            pod(containers=[container() | {"limits": {}}]),
            {"spec.containers[0].limits": "it belongs under resources"},
        ),
        (pod(affinity={"zone": "a"}), {"spec.affinity.zone": "Kubernetes has no such field"}),
        (pod(affinity=anti_affinity(), restartPolicy="Never", hostPID=True, hostname="a"), {}),
        (pod(containers=[container(env=[], resizePolicy=[], imagePullPolicy="Always")]), {}),
    ],
)
def test_stray_fields(obj, strays):
    assert dict(find_typos(obj)) == strays


def places(data):
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        yield data, key
        if isinstance(value, dict | list):
            yield from places(value)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.data())
def test_any_damage_gives_an_object_or_an_input_error(data):
    originals = [*CLUSTER, *ACCEPTED.values(), *(old for old, _ in UPGRADES.values())]
    obj = json.loads(json.dumps(data.draw(st.sampled_from(originals))))
    holder, key = data.draw(st.sampled_from(list(places(obj))))
    holder[key] = data.draw(
        st.sampled_from([None, "", "x", 0, -1, 1.5, 2**70, True, [], [1], [{}], {}, {"a": []}])
    )
    try:
        decoded = decode_object(obj)
    except InputError as error:
        blamed = error.field
    else:
        assert decode_object(to_manifest(decoded)) == decoded
        return
    assert blamed
