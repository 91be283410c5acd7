import pytest

from scheduler_core.analysis.usage.colocation import ColocationQuestion, colocate
from scheduler_core.model.decoding import convert
from tests.support.build import node
from tests.support.builders.capacity import trials_of
from tests.support.builders.usage import (
    ago,
    member,
    node_sample,
    pod_sample,
    profiles_of,
)

WEB = member("web-0", "n0", "3", "6Gi")
SAMPLE = node_sample("n0", "600m", "1Gi")


def ask(*cluster, profiles=None, **question):
    profiles = profiles or profiles_of([], [])
    return colocate(trials_of(*cluster), profiles, convert(question, ColocationQuestion))


def test_what_is_requested_but_unused_is_offered_less_the_margin():
    result = ask(node("n0"), WEB, SAMPLE)
    [offer] = result.nodes
    assert (offer.cpu.offered, offer.pods) == (3000 - 600 - 400, 4)
    assert "CPU use would go from 15% to 65%, and memory from 12% to 62%" in result.verdict
    assert "kube-scheduler cannot use that room by itself" in result.verdict
    assert any("one instant" in note for note in result.notes)
    [offer] = ask(node("n0"), WEB, SAMPLE, margin=0, memory="2Gi").nodes
    assert (offer.pods, offer.limit) == (2, "no more unused memory")
    assert not ask(node("n0"), SAMPLE).ok


def test_the_engine_counts_pod_slots_too():
    [offer] = ask(node("n0", extra={"pods": "3"}), WEB, SAMPLE).nodes
    assert offer.pods == 2
    assert "pod" in offer.limit


def test_room_is_kept_for_the_busy_hours():
    profiles = profiles_of([WEB], web=("1500m", "800Mi"))
    [offer] = ask(node("n0"), WEB, SAMPLE, pod_sample("web-0", "500m"), profiles=profiles).nodes
    assert (offer.cpu.busy, offer.pods) == (1600, 2)


@pytest.mark.parametrize(
    "pod",
    [
        member("web-0", "n0", "3", "6Gi", status={"startTime": ago(minutes=1)}),
        member("web-0", None),
    ],
    ids=["just started", "Pending"],
)
def test_a_new_pod_s_request_is_not_offered(pod):
    result = ask(node("n0"), pod, SAMPLE)
    assert (result.cpu.requested, result.cpu.offered, result.ok) == (3000, 0, False)


CLOSED = {
    "cordoned": [node("n0", unschedulable=True), SAMPLE],
    "tainted": [node("n0", taints=[{"key": "gpu", "effect": "NoSchedule"}]), SAMPLE],
    "down": [node("n0", status={"conditions": [{"type": "Ready", "status": "False"}]}), SAMPLE],
    "stale": [node("n0"), node_sample("n0", "600m", "1Gi", ago(minutes=4))],
    "no metrics": [node("n0")],
}


@pytest.mark.parametrize("reason", CLOSED)
def test_closed_nodes(reason):
    result = ask(*CLOSED[reason], WEB)
    assert ([each.reason for each in result.closed], result.pods) == ([reason], 0)
    assert result.verdict.startswith("No node offers anything: 1 ")
