import base64
import json
from datetime import UTC, datetime, timedelta

import pytest

from scheduler_core.cluster.connection import UnreachableError
from scheduler_core.cluster.lease import LeaseState
from scheduler_core.live.webhook.lease_monitor import LeaseMonitor
from scheduler_core.live.webhook.review import answer
from tests.support.build import pod

# By the holder's clock, which may be anything.
LONG_AGO = datetime(2001, 1, 1, tzinfo=UTC)


class World:
    def __init__(self):
        self.now, self.lease = 0, LeaseState(True, False, "one", LONG_AGO, 15, ("ours",))
        self.lookout = LeaseMonitor(self.read, "ours", 6, lambda: self.now)

    def read(self):
        if self.lease is None:
            raise UnreachableError("no answer")
        return self.lease

    def renew(self, **changes):
        later = self.lease.renewed_at + timedelta(seconds=2)
        self.lease = self.lease._replace(renewed_at=later, **changes)
        self.lookout.look()
        return self.lookout.obstacle


def test_only_a_renewal_that_was_seen_counts_and_only_for_a_while():
    world = World()
    assert "not been read" in world.lookout.obstacle
    assert "not being renewed" in world.renew()
    assert world.renew() == ""
    world.now = 7
    assert "not being renewed" in world.lookout.obstacle


@pytest.mark.parametrize(
    ("changes", "obstacle"),
    [
        ({"switched_off": True}, "live off"),
        ({"holder": ""}, "nobody holds"),
        ({"scheduling": ("another",)}, "not binding pods for ours"),
    ],
)
def test_a_renewal_alone_is_not_enough(changes, obstacle):
    world = World()
    world.renew()
    assert obstacle in world.renew(**changes)


def test_a_lease_that_cannot_be_read_stops_routing_at_once():
    world = World()
    world.renew(), world.renew()
    world.lease = None
    world.lookout.look()
    assert "cannot be read" in world.lookout.obstacle


def patch_for(obj, operation="CREATE"):
    review = {"request": {"uid": "1", "operation": operation, "object": obj}}
    response = json.loads(answer(json.dumps(review).encode(), "ours"))["response"]
    assert (response["uid"], response["allowed"]) == ("1", True)
    return json.loads(base64.b64decode(response.get("patch", "W10=")))


def test_only_a_new_pod_is_changed():
    assert patch_for(pod("web"))[0]["value"] == "ours"
    assert patch_for(pod("web"), "UPDATE") == patch_for(pod("web") | {"kind": "Job"}) == []
    assert patch_for(None) == patch_for({"kind": "Pod"}) == []


@pytest.mark.parametrize(
    "body", [b"", b"{}", b"[" * 100_000, b'{"request": {"uid": "\xff"}}'], ids=len
)
def test_what_is_no_review(body):
    with pytest.raises(ValueError, match="not an AdmissionReview"):
        answer(body, "ours")
