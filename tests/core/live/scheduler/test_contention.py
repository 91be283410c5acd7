from datetime import timedelta

import pytest

from scheduler_core.framework.clock import VirtualClock
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.live.scheduler.contention import ContentionTracker
from scheduler_core.simulate.writer import SimulatedWriter
from scheduler_core.state import Put
from tests.support.build import NOW, engine_of, node, object_of, pod, state_of


def ours(name, cpu, **fields):
    return pod(name, requests={"cpu": cpu}, schedulerName="kscheduler", **fields)


def contending(state):
    engine, clock = engine_of(profiles=[{"schedulerName": "kscheduler"}]), VirtualClock(NOW)
    contention, results = ContentionTracker(engine.profiles), []
    writer = SimulatedWriter(lambda change: None, lambda victim: None)
    scheduler = Scheduler(
        engine, state, writer, results.append, clock=clock, is_contested=contention.is_contested
    )
    return scheduler, contention, clock, results


def seconds_until_bound(their_pods, *, again=False):
    """Our pod needs 3 of the node's 4 CPUs. `again` has theirs keep coming."""
    state = state_of(node("n1"), ours("ours", "3"))
    scheduler, contention, clock, results = contending(state)
    while not results:
        for change in map(Put, map(object_of, their_pods if again or clock() == NOW else ())):
            contention.observe(change, state, clock())
            scheduler.apply(change)
        while scheduler.step():
            pass
        clock.advance_to(clock() + timedelta(seconds=0.1 * (not results)))
    assert (results[0].bound, results[0].attempts) == (True, 1)
    return (clock() - NOW).total_seconds()


@pytest.mark.parametrize(
    "their_pods",
    [
        [],
        [pod("fits-beside", requests={"cpu": "1"})],
        [pod("too-large", requests={"cpu": "5"})],
        [pod("elsewhere", requests={"cpu": "2"}, nodeSelector={"pool": "gpu"})],
        [pod("gated", requests={"cpu": "2"}, schedulingGates=[{"name": "queue"}])],
    ],
)
def test_there_is_no_wait_unless_both_could_want_the_last_room(their_pods):
    assert seconds_until_bound(their_pods) == 0


def test_the_wait_is_bounded_even_if_their_pods_keep_coming():
    assert seconds_until_bound([pod("theirs", requests={"cpu": "2"})], again=True) == 3


def test_the_wait_ends_soon_after_their_scheduler_has_answered():
    refused = {"conditions": [{"type": "PodScheduled", "reason": "Unschedulable"}]}
    theirs = [pod("theirs", requests={"cpu": "2"}, status=status) for status in ({}, refused)]
    assert 0 < seconds_until_bound(theirs) < 1


def test_a_pod_that_is_held_does_not_lose_its_room_to_one_of_lower_priority():
    state = state_of(node("n1"), ours("high", "4", priority=9), ours("low", "1", priority=0))
    scheduler, contention, clock, results = contending(state)
    contention.observe(Put(object_of(pod("theirs", requests={"cpu": "1"}))), state, NOW)
    for tenths in range(40):
        clock.advance_to(NOW + timedelta(seconds=tenths / 10))
        while scheduler.step():
            pass
    assert [result.pod.name for result in results if result.bound] == ["high"]
