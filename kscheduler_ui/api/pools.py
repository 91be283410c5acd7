from datetime import datetime
from typing import Any, Literal

import msgspec
from django.http import HttpRequest
from ninja import Field, Query, Router, Schema

from kscheduler_ui.api.responses import cluster_named, responses_of
from kscheduler_ui.api.schemas import Data, Page
from kscheduler_ui.clusters.forecasts import open_to_forecast
from kscheduler_ui.clusters.status import State, connection_status
from scheduler_core.analysis.autoscale import forecast_of
from scheduler_core.analysis.pools import pools_report

router = Router(tags=["pools"], by_alias=True)


class PoolLimit(Data):
    resource: str
    """`nodes` for a group of cluster-autoscaler. CPU is in millicores, and memory in bytes."""
    used: int
    """Capacity, with that of the nodes on their way. For a group, its target size."""
    limit: int
    minimum: int | None


class PoolRequests(Data):
    resource: str
    """`cpu`, `memory` or `gpu`."""
    requested: int
    allocatable: int


class CostPart(Data):
    capacity_type: str
    nodes: int
    price: float | None


class Cost(Data):
    price: float | None
    """Null unless every node has a price."""
    at_least: float
    """Of the nodes that have one."""
    unpriced: int
    parts: list[CostPart]


class PoolTrouble(Data):
    kind: str
    """`not ready`, `unhealthy`, `backoff`, `stuck`, `limit`, `deleting`, `unknown` or `nodes`."""
    severity: Literal["bad", "warn"]
    title: str
    why: str


class NewNode(Data):
    instance_type: str
    zone: str
    pods: list[str]
    """Those that it is meant for."""


class IncomingNode(NewNode):
    name: str
    since: datetime | None
    stage: str
    stuck: str
    """Why it is not expected to come. Usually empty."""


class LaunchedNode(NewNode):
    capacity_type: str
    price: float | None
    estimated: str
    """Why the real autoscaler may choose other nodes."""


class PendingInPool(Data):
    outcome: str
    """As in `simulate autoscale`, or `pending` if there is no forecast."""
    why: str
    pods: list[str]
    at_limit: bool


class Pool(Data):
    name: str
    autoscaler: str
    """`Karpenter`, `cluster-autoscaler`, or empty if nothing scales it."""
    id: str
    """A group's name at its cloud."""
    nodes: list[str]
    not_ready: list[str]
    instance_types: dict[str, int]
    limits: list[PoolLimit]
    requests: list[PoolRequests]
    cost: Cost
    troubles: list[PoolTrouble]
    notes: list[str]
    incoming: list[IncomingNode]
    launches: list[LaunchedNode]
    pending: list[PendingInPool]


class Pools(Page[Pool]):
    cluster: str
    state: State | None
    """Of the connection. Unless it is `connected`, the answer is as old as `time`."""
    revision: int
    time: datetime | None
    verdict: str
    cost: Cost
    """Of every node."""
    other_pending: list[PendingInPool]
    """The Pending pods that are for no one pool."""
    warnings: list[str]


class PoolsQuery(Schema):
    cluster: str = Field(description="Its slug.")
    cursor: str = Field("", pattern=r"^[0-9]{0,9}$", description="The last page's `next`.")
    limit: int = Field(50, ge=1, le=500)


@router.get("/pools", response=responses_of(Pools))
def get_pools(request: HttpRequest, query: Query[PoolsQuery]) -> Any:
    """What the Pools page shows. The autoscaled pools come first, and among them any in trouble."""
    cluster = cluster_named(query.cluster)
    connection = connection_status(cluster)
    start = int(query.cursor or 0)
    end = start + query.limit
    with open_to_forecast(cluster) as at:
        report = msgspec.to_builtins(pools_report(at, forecast_of(at)))
        return report | {
            "items": report["pools"][start:end],
            "next": str(end) if end < len(report["pools"]) else None,
            "cluster": cluster.slug,
            "state": connection and connection.state,
            "revision": at.revision,
            "time": (connection and connection.as_of) or at.time,
        }
