import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from msgspec.structs import replace

from scheduler_core.cluster import event_recorder
from scheduler_core.cluster.client import NotAllowedError
from scheduler_core.cluster.connection import ApiError, ClusterError
from scheduler_core.cluster.writer import ApiWriter
from scheduler_core.model.decoding import decode_object
from scheduler_core.model.devices import (
    DELETE_PROTECTION,
    AllocatedDevice,
    AllocatedDevices,
    Allocation,
    ResourceClaimStatus,
)
from scheduler_core.model.storage import SELECTED_NODE
from scheduler_core.plugins.dynamic_resources.claims import deallocated, reserved
from tests.support.build import node
from tests.support.cluster import api
from tests.support.cluster.kubelet import provision
from tests.support.cluster.objects import (
    DRIVER,
    OPAQUE,
    condition_of,
    events_of,
    gpu_claim,
    local_volume,
    node_of,
    ours,
    patch,
)
from tests.support.manifests import claim
from tests.support.waiting import eventually, throughout

A = ours("a")
DATA = claim("data", {"annotations": {"owner": "shop"}}, storageClassName="fast")
GPU = gpu_claim("gpu")
ON_N1 = {SELECTED_NODE: "n1"}


@pytest.fixture
def allowed():
    flag = threading.Event()
    flag.set()
    return flag


@pytest.fixture
def make_writer(connection, allowed):
    with ExitStack() as cleanup:

        def make(**options):
            writer = ApiWriter(connection, allowed.is_set, **{"qps": 0} | options)
            cleanup.callback(writer.close)
            return writer

        yield make


@pytest.fixture
def writer(make_writer):
    return make_writer()


@pytest.fixture
def background(allowed):
    with ThreadPoolExecutor(16) as pool:
        yield pool.submit
        allowed.clear()


@pytest.fixture
def make(plane):
    return lambda manifest: decode_object(plane.create(manifest))


def replace_pod(plane, manifest):
    plane.remove(manifest)
    return plane.create(manifest)


def test_a_binding_names_the_uid(plane, make, writer):
    pod = make(A)
    successor = decode_object(replace_pod(plane, A))
    with pytest.raises(ApiError, match="UID"):
        writer.bind(pod, "n1")
    writer.bind(successor, "n2")
    assert node_of(plane, A) == "n2"


@pytest.mark.parametrize("lost", ["request", "answer"])
def test_a_lost_binding_is_seen_through(plane, make, writer, relay, lost):
    writer.bind(make(ours("opens-a-connection")), "n1")
    relay.spoil(lost)
    writer.bind(make(A), "n1")
    assert node_of(plane, A) == "n1"


def test_a_lost_refusal_is_not_taken_for_success(make, writer, relay):
    pod = make(A)
    writer.bind(pod, "n1")
    relay.spoil("answer")
    with pytest.raises(ClusterError, match='already assigned to node "n1"'):
        writer.bind(pod, "n2")


@pytest.mark.parametrize("until", ["the server is back", "the lead is lost"])
def test_a_binding_in_doubt_keeps_its_room(plane, make, writer, relay, background, allowed, until):
    writer.bind(make(ours("opens-a-connection")), "n1")
    relay.blocked = True
    relay.spoil("answer")
    binding = background(writer.bind, make(A), "n1")
    eventually(lambda: node_of(plane, A))
    throughout(binding.running, 0.5)
    if until == "the server is back":
        relay.blocked = False
        binding.result(60)
    else:
        allowed.clear()
        assert "may or may not be bound" in str(binding.exception(60))


def test_writes_behind_the_rate_limit_end_with_the_lead(
    plane, make, make_writer, background, allowed
):
    writer = make_writer(qps=0.001, burst=2)
    pods = [make(ours(f"p{number}")) for number in range(12)]
    assert not writer.congested
    bindings = [background(writer.bind, pod, "n1") for pod in pods]
    eventually(lambda: writer.congested and sum(each.done() for each in bindings) == 2)
    writer.report_binding(pods[0], "n1")
    eventually(lambda: events_of(plane, ours("p0"), "Scheduled"))
    allowed.clear()
    assert sum(isinstance(each.exception(60), NotAllowedError) for each in bindings) == 10
    assert sum(bool(node_of(plane, ours(pod.name))) for pod in pods) == 2


def test_a_binding_does_not_wait_for_ever_for_a_seat(make, make_writer, background, monkeypatch):
    monkeypatch.setattr("scheduler_core.cluster.writer._SEATS_PER_NAMESPACE", 1)
    monkeypatch.setattr("scheduler_core.cluster.writer.SERVER_TIMEOUT_SECONDS", 0)
    writer = make_writer(qps=0.001, burst=1)
    writer.bind(make(ours("takes-the-token")), "n1")
    bindings = [background(writer.bind, make(ours(name)), "n1") for name in "ab"]
    [ended] = eventually(lambda: [each for each in bindings if each.done()])
    assert str(ended.exception()) == "earlier bindings in the namespace default are unanswered"


def test_repeats_make_a_series_and_leave_the_pod_alone(plane, make, writer, monkeypatch):
    pod, message = make(A), "é" * 600
    writer.report_failure(pod, "Unschedulable", message, "n1")
    assert eventually(lambda: condition_of(plane, A))["message"] == message
    (event,) = eventually(lambda: events_of(plane, A, "FailedScheduling"))
    assert event["note"] == "é" * 510 + " ..."
    before = plane.get(A)

    writer.report_failure(pod, "Unschedulable", message, "n1")
    eventually(lambda: "series" in events_of(plane, A, "FailedScheduling")[0])
    plane.call("DELETE", f"/api/v1/namespaces/default/events/{event['metadata']['name']}")
    writer.report_failure(pod, "Unschedulable", message, "n1")
    monkeypatch.setattr(event_recorder, "SERIES_PERIOD_SECONDS", 0)
    writer.report_failure(pod, "Unschedulable", message, "n1")
    writer.close()
    assert [e["series"]["count"] for e in events_of(plane, A, "FailedScheduling")] == [4]
    assert plane.get(A) == before


def test_the_last_report_wins_even_if_the_pod_we_hold_shows_it(plane, make, writer):
    writer.report_failure(make(A), "Unschedulable", "first", "n1")
    since = eventually(lambda: condition_of(plane, A))["lastTransitionTime"]
    stale = decode_object(plane.get(A))
    writer.report_failure(stale, "SchedulerError", "second", "")
    eventually(lambda: condition_of(plane, A)["reason"] == "SchedulerError")
    assert "nominatedNodeName" not in plane.get(A)["status"]
    writer.report_failure(stale, "Unschedulable", "first", "n1")
    eventually(lambda: plane.get(A)["status"].get("nominatedNodeName"))
    writer.clear_nomination(stale)
    writer.close()
    assert "nominatedNodeName" not in plane.get(A)["status"]
    condition = condition_of(plane, A)
    assert (condition["message"], condition["lastTransitionTime"]) == ("first", since)


def test_a_pod_bound_or_replaced_since_gets_no_condition(plane, make, writer):
    bound, replaced = make(ours("bound")), make(A)
    writer.bind(bound, "n1")
    replace_pod(plane, A)
    for pod in (bound, replaced):
        writer.report_failure(pod, "Unschedulable", "stale", "n2")
    writer.close()
    assert condition_of(plane, ours("bound"))["status"] == "True"
    assert condition_of(plane, A) is None


def test_a_pod_with_the_longest_name_gets_its_event(plane, make, writer):
    long = ours("a" * 235 + "-" + "b" * 17)
    writer.report_binding(make(long), "n1")
    writer.close()
    assert len(events_of(plane, long, "Scheduled")) == 1


def test_only_the_very_victim_is_preempted(plane, make, writer):
    running = ours("victim", on="n1")
    victim, preemptor = make(running), make(A)
    successor = replace_pod(plane, running)
    writer.preempt(victim, preemptor, "n1")
    assert plane.get(running)["metadata"].get("deletionTimestamp") is None
    assert condition_of(plane, running, "DisruptionTarget") is None
    writer.preempt(decode_object(successor), preemptor, "n1")
    assert plane.get(running)["metadata"]["deletionGracePeriodSeconds"] == 30


def selected(manifest):
    return decode_object(manifest | {"metadata": manifest["metadata"] | {"annotations": ON_N1}})


@pytest.mark.parametrize(
    ("then", "problem"),
    [
        (lambda plane, _: provision(plane, plane.get(DATA), "n1"), None),
        (lambda plane, _: provision(plane, plane.get(DATA), "n2"), "affinity doesn't match node"),
        (
            lambda plane, _: patch(plane, DATA, metadata={"annotations": {SELECTED_NODE: None}}),
            'provisioning failed for PVC "data"',
        ),
        (lambda _, allowed: allowed.clear(), "stopped binding"),
    ],
    ids=["provisioned", "out of reach", "given back", "lead lost"],
)
def test_waiting_for_a_new_volume(plane, writer, background, allowed, then, problem):
    plane.create(node("n1"))
    waiting = background(writer.bind_volumes, [selected(plane.create(DATA))], 600)
    eventually(lambda: plane.get(DATA)["metadata"]["annotations"] == {"owner": "shop"} | ON_N1)
    throughout(waiting.running, 0.2)
    then(plane, allowed)
    error = waiting.exception(60)
    assert problem in str(error) if problem else error is None


def test_a_volume_is_written_only_as_we_saw_it_and_not_awaited_for_ever(plane, writer):
    reference = {"kind": "PersistentVolumeClaim", "namespace": "default", "name": "data"}
    reference["uid"] = plane.create(DATA)["metadata"]["uid"]

    def taken(volume):
        return [decode_object(volume | {"spec": volume["spec"] | {"claimRef": reference}})]

    volume = plane.create(local_volume("disk", "n1", "fast"))
    changed = patch(plane, volume, metadata={"labels": {"mark": "1"}})
    with pytest.raises(ApiError, match="409"):
        writer.bind_volumes(taken(volume), 600)
    with pytest.raises(ClusterError, match="deadline exceeded"):
        writer.bind_volumes(taken(changed), 0.2)
    assert plane.get(volume)["spec"] == volume["spec"] | {
        "claimRef": reference | {"apiVersion": "v1"}
    }


def allocated(claim, device="gpu-0"):
    devices = AllocatedDevices((AllocatedDevice("gpu", DRIVER, "n1", device),))
    return replace(claim, status=ResourceClaimStatus(Allocation(devices)))


def consumers(plane):
    return [each["name"] for each in plane.get(GPU)["status"]["reservedFor"]]


def test_a_claim_is_allocated_shared_and_freed(plane, make, writer, background):
    pods = [make(ours(name)) for name in "abcd"]
    writer.update_claim(reserved(allocated(make(GPU)), pods[0]))
    stored = plane.get(GPU)
    assert stored["metadata"]["finalizers"] == [DELETE_PROTECTION]
    assert stored["spec"]["devices"]["config"] == [OPAQUE]

    seen = decode_object(stored)
    for sharing in [background(writer.update_claim, reserved(seen, pod)) for pod in pods[1:] * 2]:
        sharing.result(60)
    assert sorted(consumers(plane)) == list("abcd")

    with pytest.raises(ClusterError, match="changed before it could be freed"):
        writer.update_claim(deallocated(seen))
    writer.update_claim(deallocated(decode_object(plane.get(GPU))))
    assert plane.get(GPU)["status"] == {}
    with pytest.raises(ClusterError, match="changed before it could be allocated"):
        writer.update_claim(reserved(seen, pods[1]))


def test_a_claim_that_got_other_devices_is_not_reserved(plane, make, writer):
    claim = make(GPU)
    writer.update_claim(reserved(allocated(claim), make(A)))
    with pytest.raises(ClusterError, match="other devices"):
        writer.update_claim(reserved(allocated(claim, "gpu-1"), make(ours("b"))))
    assert consumers(plane) == ["a"]


def test_an_allocation_outlasts_a_broken_connection(plane, make, writer, relay):
    writer.bind(make(ours("opens-a-connection")), "n1")
    relay.spoil("answer")
    writer.update_claim(reserved(allocated(make(GPU)), make(A)))
    assert consumers(plane) == ["a"]


def test_spaces_in_opaque_parameters_rule_out_a_patch(plane):
    """Why claims are added to in protobuf. If this fails, a merge patch would do."""
    with pytest.raises(api.ApiError, match=r"422.*field is immutable"):
        patch(plane, plane.create(GPU), metadata={"finalizers": [DELETE_PROTECTION]})
