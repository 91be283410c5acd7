"""A real cluster, as the live loop takes it."""

from functools import partial

from scheduler_core.cluster.connection import Connection
from scheduler_core.cluster.feed import ClusterFeed
from scheduler_core.cluster.lease import DEFAULT_NAMESPACE, LeaseElection
from scheduler_core.cluster.ports import Link
from scheduler_core.cluster.writer import DEFAULT_BURST, DEFAULT_QPS, ApiWriter


def link_to(
    connection: Connection,
    *,
    lease_namespace: str = DEFAULT_NAMESPACE,
    lease_name: str,
    elect: bool = True,
    qps: float = DEFAULT_QPS,
    burst: int = DEFAULT_BURST,
    **timings: float,
) -> Link:
    """Sends nothing yet. `timings` go to LeaseElection."""
    return Link(
        ClusterFeed(connection),
        LeaseElection(connection, lease_namespace, lease_name, elect=elect, **timings),
        partial(ApiWriter, connection, qps=qps, burst=burst),
    )
