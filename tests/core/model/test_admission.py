import pytest

from scheduler_core.model.admission import Defaults
from scheduler_core.model.decoding import decode_object
from scheduler_core.model.errors import InputError
from scheduler_core.model.requests import pod_requests
from tests.support.builders.admission import ACCEPTED, CLUSTER, REFUSED
from tests.support.manifests import SERVED, claim, container, manifest, pod, storage_class


def stored(obj, cluster=CLUSTER):
    return Defaults([decode_object(other) for other in cluster]).apply(decode_object(obj))


@pytest.mark.parametrize(
    ("name", "requests"),
    [
        ("limits become requests", {"cpu": 1000, "memory": 2**30, "a.io/gpu": 1}),
        ("init container limits", {"cpu": 3000}),
        ("pod-level limits alone", {"cpu": 2000, "memory": 2**30}),
        ("pod-level limits over requests", {"cpu": 1000, "memory": 2**30}),
        ("runtime class", {"cpu": 250}),
        ("LimitRange defaults", {"cpu": 200}),
        ("a limit beats the default request", {"cpu": 3000}),
        ("LimitRange bounds as defaults", {"cpu": 2000, "memory": 64 * 2**20}),
    ],
)
def test_requests(name, requests):
    assert pod_requests(stored(ACCEPTED[name]))[0] == requests


@pytest.mark.parametrize(
    ("obj", "priority", "policy"),
    [
        (pod(), 10, "PreemptLowerPriority"),
        (pod(priorityClassName="patient"), 500, "Never"),
        (pod(priorityClassName="system-node-critical"), 2_000_001_000, "PreemptLowerPriority"),
        (pod(priority=7), 7, "PreemptLowerPriority"),
        (pod(priorityClassName="not-in-the-dump"), None, ""),
    ],
)
def test_priority(obj, priority, policy):
    spec = stored(obj).spec
    assert (spec.priority, spec.preemption_policy) == (priority, policy)


def test_label_keys_narrow_the_selector():
    term = stored(ACCEPTED["affinity label keys"]).spec.affinity.pod_anti_affinity.required[0]
    assert [str(rule) for rule in term.label_selector.match_expressions] == ["rev=2", "app!=web"]


@pytest.mark.parametrize("name", ACCEPTED)
def test_applying_defaults_twice_changes_nothing(name):
    once = stored(ACCEPTED[name])
    assert Defaults([decode_object(other) for other in CLUSTER]).apply(once) == once


@pytest.mark.parametrize("name", REFUSED)
def test_refusals_name_the_object_and_field(name):
    obj, field = REFUSED[name]
    with pytest.raises(InputError) as error:
        stored(obj)
    assert error.value.field == field
    assert error.value.obj.startswith(obj["kind"])


def test_a_served_pod_is_left_alone():
    obj = pod(meta=SERVED | {"namespace": "bounded"}, containers=[container(limits={"cpu": 9})])
    assert stored(obj) == decode_object(obj)


def test_a_placed_pod_may_be_older_than_a_limit_range():
    obj = pod(
        meta={"namespace": "bounded"}, containers=[container(limits={"cpu": 9})], nodeName="n"
    )
    assert pod_requests(stored(obj))[0]["cpu"] == 9000


def test_an_old_servers_namespace_gets_its_name_label():
    labels = stored(manifest("v1", "Namespace", "shop", SERVED)).metadata.labels
    assert labels == {"kubernetes.io/metadata.name": "shop"}


def test_generated_names_are_distinct():
    nameless = pod("", {"generateName": "job-"})
    written = [decode_object(o) for o in (nameless, pod("job-00002"), nameless)]
    objects = map(Defaults(written).apply, written)
    assert [obj.key for obj in objects] == [f"default/job-0000{n}" for n in (1, 2, 3)]


def test_the_newest_default_storage_class_wins():
    classes = [storage_class(name, default=True) for name in "abc"]
    for year, obj in zip((2020, 2024, 2022), classes, strict=True):
        obj["metadata"]["creationTimestamp"] = f"{year}-01-01T00:00:00Z"
    assert stored(claim(), classes).class_name == "b"


@pytest.mark.parametrize(("spec", "phase"), [({}, "Available"), ({"claimRef": {"name": "a"}}, "")])
def test_a_new_volume_is_available_unless_claimed(spec, phase):
    assert stored(manifest("v1", "PersistentVolume", "pv", spec=spec)).status.phase == phase
