"""The demo's NodePools, and the instance types that its cloud offers. The prices are made up."""

from scheduler_core.demo.shop.nodes import (
    BURST,
    NODE_TYPES,
    POOL,
    REGION_NAME,
    NodeType,
    status_of,
    type_labels,
)
from scheduler_core.model.decoding import convert
from scheduler_core.model.instance_types import (
    ON_DEMAND,
    SPOT,
    InstanceType,
    InstanceTypes,
    Offering,
    size_price,
)
from scheduler_core.model.karpenter import CAPACITY_TYPE, NodePool
from scheduler_core.model.node import INSTANCE_TYPE
from scheduler_core.model.requests import amounts_of

EMPTY_FOR_SECONDS = 20

_PRICE_OF_A_CORE = 0.032
_SPOT_SHARES = {"a": 0.38, "b": 0.35, "c": 0.35}
"""Of the on-demand price, by zone."""


def node_pools() -> list[NodePool]:
    """`overflow` has no nodes. It stands behind the pool `general`, and what-ifs call on it."""
    assert BURST.taint
    taint = {"key": BURST.taint[0], "value": BURST.taint[1], "effect": "NoSchedule"}
    small, large = ["c6i.xlarge", "c6i.2xlarge"], ["m6i.xlarge", "m6i.2xlarge", "m6i.4xlarge"]
    return [
        _pool(BURST.name, BURST.name, small, [SPOT, ON_DEMAND], {"cpu": "40"}, [taint]),
        _pool("overflow", "general", large, [ON_DEMAND], {"cpu": "64", "memory": "256Gi"}, []),
    ]


def instance_types() -> InstanceTypes:
    by_name = {each.instance_type: each for each in NODE_TYPES}
    return InstanceTypes(types=tuple(map(_offered, by_name.values())))


def _pool(
    name: str,
    label: str,
    types: list[str],
    capacity_types: list[str],
    limits: dict[str, str],
    taints: list[dict[str, str]],
) -> NodePool:
    allowed = {INSTANCE_TYPE: types, CAPACITY_TYPE: capacity_types}
    claim = {
        "requirements": [{"key": k, "operator": "In", "values": v} for k, v in allowed.items()],
        "taints": taints,
        "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
    }
    spec = {
        "template": {"metadata": {"labels": {POOL: label}}, "spec": claim},
        "limits": limits,
        "disruption": {
            "consolidationPolicy": "WhenEmpty",
            "consolidateAfter": f"{EMPTY_FOR_SECONDS}s",
            "budgets": [{"nodes": "1"}],
        },
    }
    status = {"conditions": [{"type": "Ready", "status": "True"}]}
    return convert({"metadata": {"name": name}, "spec": spec, "status": status}, NodePool)


def _offered(kind: NodeType) -> InstanceType:
    status = status_of(kind)
    price = _PRICE_OF_A_CORE * size_price(amounts_of(status.capacity))
    offerings = tuple(
        Offering(REGION_NAME + zone, capacity_type, round(price * share, 3))
        for zone, spot in _SPOT_SHARES.items()
        for capacity_type, share in ((ON_DEMAND, 1), (SPOT, spot))
    )
    name = kind.instance_type
    return InstanceType(name, type_labels(kind), status.capacity, status.allocatable, offerings)
