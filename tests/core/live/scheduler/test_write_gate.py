from queue import Queue
from types import SimpleNamespace

import pytest

from scheduler_core.cluster.interfaces import Health, LeaderStatus, Link
from scheduler_core.live.scheduler.write_gate import WriteGate


class World:
    """A feed and an election whose every answer the test sets."""

    def __init__(self):
        self.connected, self.leading, self.off = True, True, False
        self.refreshes, self.calls = [], Queue()
        informers = SimpleNamespace(
            health=lambda: Health(self.connected), refresh=self.refreshes.append
        )
        election = SimpleNamespace(
            leader_status=lambda: LeaderStatus(self.leading, switched_off=self.off),
            start=lambda: self.calls.put("start"),
            stop=lambda: self.calls.put("stop"),
        )
        self.gate = WriteGate(Link(informers, election, None), lambda work: work())

    def schedule(self):
        self.gate.live = True
        assert self.gate.update_phase() == "catching up"
        self.refreshes.pop()()
        assert self.gate.update_phase() == "scheduling"


@pytest.fixture
def world():
    world = World()
    yield world
    world.gate.close()


def test_an_observer_neither_stands_nor_writes(world):
    assert world.gate.update_phase() == "observing"
    assert not world.gate.may_write()
    world.gate.close()
    assert world.calls.empty()


@pytest.mark.parametrize(
    ("change", "phase"),
    [({"leading": False}, "standby"), ({"off": True}, "switched off")],
)
def test_writes_stop_before_the_loop_has_noticed(world, change, phase):
    world.schedule()
    vars(world).update(change)
    assert not world.gate.may_write()
    assert world.gate.update_phase() == phase


def test_a_listing_from_before_a_break_does_not_count(world):
    world.gate.live = True
    world.gate.update_phase()
    world.connected = False
    world.gate.update_phase()
    world.connected = True
    world.gate.update_phase()
    stale, fresh = world.refreshes
    stale()
    assert world.gate.update_phase() == "catching up"
    fresh()
    assert world.gate.update_phase() == "scheduling"


def test_switching_off_hands_the_lease_over(world):
    world.schedule()
    world.gate.live = False
    assert not world.gate.may_write()
    assert world.gate.update_phase() == "observing"
    assert [world.calls.get(timeout=10) for _ in range(2)] == ["start", "stop"]


def test_a_stopping_process_writes_only_until_its_grace_ends(world):
    world.schedule()
    world.gate.end_in(3600)
    assert world.gate.may_write()
    world.gate.end_in(0)
    assert not world.gate.may_write()
