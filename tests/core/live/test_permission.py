from queue import Queue
from types import SimpleNamespace

import pytest

from scheduler_core.cluster.interfaces import Health, Link, Standing
from scheduler_core.live.scheduler.permission import Permission


class World:
    """A feed and an election whose every answer the test sets."""

    def __init__(self):
        self.connected, self.leading, self.off = True, True, False
        self.refreshes, self.calls = [], Queue()
        feed = SimpleNamespace(health=lambda: Health(self.connected), refresh=self.refreshes.append)
        election = SimpleNamespace(
            standing=lambda: Standing(self.leading, switched_off=self.off),
            start=lambda: self.calls.put("start"),
            stop=lambda: self.calls.put("stop"),
        )
        self.permission = Permission(Link(feed, election, None), lambda work: work())

    def schedule(self):
        self.permission.wanted = True
        assert self.permission.review() == "catching up"
        self.refreshes.pop()()
        assert self.permission.review() == "scheduling"


@pytest.fixture
def world():
    world = World()
    yield world
    world.permission.close()


def test_an_observer_neither_stands_nor_writes(world):
    assert world.permission.review() == "observing"
    assert not world.permission.may_write()
    world.permission.close()
    assert world.calls.empty()


@pytest.mark.parametrize(
    ("change", "phase"),
    [({"leading": False}, "standby"), ({"off": True}, "switched off")],
)
def test_writes_stop_before_the_loop_has_noticed(world, change, phase):
    world.schedule()
    vars(world).update(change)
    assert not world.permission.may_write()
    assert world.permission.review() == phase


def test_a_listing_from_before_a_break_does_not_count(world):
    world.permission.wanted = True
    world.permission.review()
    world.connected = False
    world.permission.review()
    world.connected = True
    world.permission.review()
    stale, fresh = world.refreshes
    stale()
    assert world.permission.review() == "catching up"
    fresh()
    assert world.permission.review() == "scheduling"


def test_switching_off_hands_the_lease_over(world):
    world.schedule()
    world.permission.wanted = False
    assert not world.permission.may_write()
    assert world.permission.review() == "observing"
    assert [world.calls.get(timeout=10) for _ in range(2)] == ["start", "stop"]


def test_a_stopping_process_writes_only_until_its_grace_ends(world):
    world.schedule()
    world.permission.end_in(3600)
    assert world.permission.may_write()
    world.permission.end_in(0)
    assert not world.permission.may_write()
