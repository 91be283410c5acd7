"""NodePools, NodeClaims and instance types in a few lines."""

from datetime import timedelta

from scheduler_core import build_engine
from scheduler_core.analysis.autoscale import forecast
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.model.karpenter import CAPACITY_TYPE, INITIALIZED, NODE_POOL
from scheduler_core.model.node import INSTANCE_TYPE
from tests.support.build import NOW, ZONE, node, state_of
from tests.support.manifests import manifest


def rule(key, *values, operator="In", **fields):
    return {"key": key, "operator": operator, "values": list(values)} | fields


def node_pool(name="general", *rules, labels=None, template=None, status=None, **spec):
    """`template` has more fields of the template's spec, such as taints."""
    node_class = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}
    claim = {"requirements": list(rules), "nodeClassRef": node_class} | (template or {})
    spec["template"] = {"metadata": {"labels": labels or {}}, "spec": claim}
    return manifest("karpenter.sh/v1", "NodePool", name, spec=spec, status=status or {})


def instance_type(name, cpu, price, zones="abc", spot=None, labels=None, **extra):
    """It has 2Gi for each CPU. `spot` is the price of a spot node, if there are any."""
    room = {"cpu": str(cpu), "memory": f"{2 * cpu}Gi", "pods": "110"} | extra
    prices = {"on-demand": price} | ({"spot": spot} if spot else {})
    offerings = [
        {"zone": zone, "capacityType": kind, "price": amount}
        for zone in zones
        for kind, amount in prices.items()
    ]
    sizes = {"capacity": room, "allocatable": room}
    return {"name": name, "labels": labels or {}, "offerings": offerings} | sizes


SIZES = [
    instance_type("small", 2, 0.1),
    instance_type("medium", 4, 0.2),
    instance_type("large", 8, 0.4),
]


def instance_types(*types):
    """The list as an object among a cluster's."""
    return manifest("kscheduler/v1", "InstanceTypes", "cluster", types=list(types or SIZES))


def pool_node(name, pool="general", kind="medium", zone="a", cpu="4", labels=None, **fields):
    own = {NODE_POOL: pool, INSTANCE_TYPE: kind, CAPACITY_TYPE: "on-demand", INITIALIZED: "true"}
    return node(name, zone=zone, cpu=cpu, labels=own | (labels or {}), **fields)


def node_claim(name, pool="general", minutes=1, reached=("Launched",), status=None, **spec):
    """One of the type `medium` in the zone `a`, made so many minutes ago."""
    labels = {NODE_POOL: pool, INSTANCE_TYPE: "medium", CAPACITY_TYPE: "on-demand", ZONE: "a"}
    meta = {"labels": labels, "creationTimestamp": (NOW - timedelta(minutes=minutes)).isoformat()}
    room = {"cpu": "4", "memory": "8Gi", "pods": "110"}
    found = {"conditions": [{"type": stage, "status": "True"} for stage in reached]}
    found |= {"capacity": room, "allocatable": room} if reached else {}
    return manifest(
        "karpenter.sh/v1", "NodeClaim", name, meta, spec=spec, status=found | (status or {})
    )


def forecast_of(*manifests, seed=0):
    return forecast(AnalysisContext(state_of(*manifests), build_engine(), NOW, seed))
