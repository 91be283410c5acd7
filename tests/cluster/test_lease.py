from contextlib import ExitStack

import pytest

from scheduler_core.cluster.connection import Connection
from scheduler_core.cluster.leader_election import LeaseElector
from scheduler_core.cluster.lease import read_lease, set_switch
from scheduler_core.cluster.target import Target
from tests.support.cluster.objects import LEASE, patch
from tests.support.waiting import eventually, throughout

WHERE = ("kube-system", "kscheduler")
QUICK = {"lease_seconds": 3, "renew_deadline_seconds": 2, "retry_seconds": 0.1}


@pytest.fixture
def stand(plane, live_kubeconfig):
    with ExitStack() as cleanup:

        def begin(connection=None, **options):
            connection = connection or Connection(Target(live_kubeconfig))
            election = LeaseElector(connection, *WHERE, **QUICK | options)
            cleanup.callback(election.stop)
            election.start()
            return election

        yield begin


def leads(election):
    return election.leader_status().leading


def test_one_leads_and_hands_over_on_stopping(plane, stand):
    first = stand(lease_seconds=3600)
    eventually(lambda: leads(first))
    second = stand(lease_seconds=3600)
    eventually(lambda: second.leader_status().holder == first.identity)
    assert not leads(second)

    first.stop()
    assert not leads(first)
    eventually(lambda: leads(second))
    first.start()
    second.stop()
    eventually(lambda: leads(first))
    assert plane.get(LEASE)["spec"]["leaseTransitions"] == 2


def test_a_leader_that_is_cut_off_stops_before_another_begins(stand, connection, relay):
    first = stand(connection)
    eventually(lambda: leads(first))
    second = stand()
    relay.blocked = True
    relay.spoil("silent")
    eventually(lambda: not leads(first))
    assert not leads(second)
    assert "cannot be taken or renewed" in first.leader_status().problem
    eventually(lambda: leads(second))
    relay.blocked = False
    eventually(lambda: first.leader_status().holder == second.identity)
    assert not leads(first)


@pytest.mark.parametrize("year", [2000, 2999])
def test_expiry_goes_by_our_own_clock(plane, stand, year):
    renewed = f"{year}-01-01T00:00:00.000000Z"
    spec = {"holderIdentity": "other", "leaseDurationSeconds": 2, "renewTime": renewed}
    plane.create(LEASE | {"spec": spec})
    election = stand()
    throughout(lambda: not leads(election), 0.5)
    eventually(lambda: leads(election))


def test_a_lease_taken_by_force_ends_the_lead(plane, stand):
    election = stand(lease_seconds=3600, renew_deadline_seconds=600)
    eventually(lambda: leads(election))
    patch(plane, LEASE, spec={"holderIdentity": "other"})
    eventually(lambda: not leads(election))
    plane.remove(LEASE)
    throughout(lambda: not leads(election), 0.5)


def test_kube_scheduler_respects_our_lease_and_we_respect_its(plane, stand):
    election = stand(lease_seconds=3600)
    eventually(lambda: leads(election))
    settings = {"leaderElect": True, "resourceName": "kscheduler", "retryPeriod": "100ms"}
    with plane.scheduler({"leaderElection": settings}):
        eventually(lambda: "to acquire leader lease" in plane.log("kube-scheduler"))
        throughout(lambda: leads(election), 0.5)
        election.stop()
        holder = eventually(lambda: plane.get(LEASE)["spec"]["holderIdentity"])
        election.start()
        eventually(lambda: election.leader_status().holder == holder)
        assert not leads(election)


@pytest.mark.parametrize("elect", [True, False])
def test_the_switch_stops_a_replica_and_outlasts_it(stand, connection, elect):
    set_switch(connection, *WHERE, on=True)
    assert not read_lease(connection, *WHERE).exists
    set_switch(connection, *WHERE, on=False)
    election = stand(elect=elect)
    eventually(lambda: election.leader_status().switched_off)
    throughout(lambda: not leads(election), 0.3)
    set_switch(connection, *WHERE, on=True)
    eventually(lambda: leads(election))
    set_switch(connection, *WHERE, on=False)
    eventually(lambda: not leads(election))
    election.stop()
    assert read_lease(connection, *WHERE).switched_off


@pytest.mark.parametrize("elect", [True, False])
def test_an_unreadable_lease_stops_only_those_who_elect(plane, stand, elect):
    election = stand(Connection(Target(str(plane.kubeconfig("limited")))), elect=elect)
    assert "HTTP 403" in eventually(lambda: election.leader_status().problem)
    assert leads(election) is not elect


def test_losing_sight_of_the_switch_does_not_turn_it_on(stand, connection, relay):
    set_switch(connection, *WHERE, on=False)
    election = stand(connection, elect=False)
    eventually(lambda: election.leader_status().switched_off)
    relay.blocked = True
    relay.cut()
    eventually(lambda: election.leader_status().problem)
    assert not leads(election)
