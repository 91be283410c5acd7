from datetime import UTC, datetime, timedelta

import pytest

from scheduler_core.cluster.connection import UnreachableError
from scheduler_core.cluster.lease import LeaseState
from scheduler_core.live.webhook.lease_monitor import LeaseMonitor

# By the holder's clock, which may be anything.
LONG_AGO = datetime(2001, 1, 1, tzinfo=UTC)


class World:
    def __init__(self):
        self.now, self.lease = 0, LeaseState(True, False, "one", LONG_AGO, 15, ("ours",))
        self.monitor = LeaseMonitor(self.read, "ours", 6, lambda: self.now)

    def read(self):
        if self.lease is None:
            raise UnreachableError("no answer")
        return self.lease

    def renew(self, **changes):
        later = self.lease.renewed_at + timedelta(seconds=2)
        self.lease = self.lease._replace(renewed_at=later, **changes)
        self.monitor.poll()
        return self.monitor.why_not_routing


def test_only_a_renewal_that_was_seen_counts_and_only_for_a_while():
    world = World()
    assert "not been read" in world.monitor.why_not_routing
    assert "not being renewed" in world.renew()
    assert world.renew() == ""
    world.now = 7
    assert "not being renewed" in world.monitor.why_not_routing


@pytest.mark.parametrize(
    ("changes", "why_not_routing"),
    [
        ({"switched_off": True}, "live off"),
        ({"holder": ""}, "nobody holds"),
        ({"scheduling": ("another",)}, "not binding pods for ours"),
    ],
)
def test_a_renewal_alone_is_not_enough(changes, why_not_routing):
    world = World()
    world.renew()
    assert why_not_routing in world.renew(**changes)


def test_a_lease_that_cannot_be_read_stops_routing_at_once():
    world = World()
    world.renew(), world.renew()
    world.lease = None
    world.monitor.poll()
    assert "cannot be read" in world.monitor.why_not_routing
