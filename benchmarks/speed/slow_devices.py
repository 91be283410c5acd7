"""Clusters with eight GPUs a node, in which every waiting pod claims some."""

from functools import partial

from benchmarks.speed.slow_cluster import Cluster, Workload
from scheduler_core.framework.decision import Decision
from scheduler_core.model.devices import ResourceClaim
from scheduler_core.state import ClusterState

DEVICES = "resource.k8s.io/v1"
GPUS = "gpu.example.com"
_MODELS = {"a100": 40, "h100": 80, "l4": 24, "h200": 141}


def _gpus(cluster: Cluster, taken_share: float) -> None:
    draw = cluster.random
    cluster.add(
        DEVICES,
        "DeviceClass",
        "gpu",
        spec={"selectors": [{"cel": {"expression": f'device.driver == "{GPUS}"'}}]},
    )
    for node in cluster.nodes:
        model = draw.choice(list(_MODELS))
        devices = [
            {
                "name": f"gpu-{n}",
                "attributes": {
                    "model": {"string": model},
                    "uuid": {"string": f"{node}-{n}"},
                    "index": {"int": n},
                    "numa": {"int": n // 4},
                    "link": {"string": f"{node}-{n // 2}"},
                },
                "capacity": {"memory": {"value": f"{_MODELS[model]}Gi"}},
            }
            for n in range(8)
        ]
        spec = {"driver": GPUS, "pool": {"name": node}, "nodeName": node, "devices": devices}
        cluster.add(DEVICES, "ResourceSlice", node, spec=spec)
        for n in range(8):
            if draw.random() < taken_share:
                held = {"request": "gpu", "driver": GPUS, "pool": node, "device": f"gpu-{n}"}
                cluster.add(
                    DEVICES,
                    "ResourceClaim",
                    f"{node}-{n}",
                    status={"allocation": {"devices": {"results": [held]}}},
                )


def _asking(cluster: Cluster, number: int, count: int, expression: str, same: str = "") -> None:
    wish = {
        "deviceClassName": "gpu",
        "count": count,
        "selectors": [{"cel": {"expression": expression}}],
    }
    devices = {
        "requests": [{"name": "gpu", "exactly": wish}],
        "constraints": [{"matchAttribute": f"{GPUS}/{same}"}] if same else [],
    }
    name = f"train-{number}"
    cluster.add(DEVICES, "ResourceClaim", name, spec={"devices": devices})
    cluster.pod(name, resourceClaims=[{"name": "gpu", "resourceClaimName": name}])


def _with_memory(mebibytes: int) -> str:
    return f'device.capacity["{GPUS}"].memory.compareTo(quantity("{mebibytes}Mi")) >= 0'


def _like_claims(cluster: Cluster, taken_share: float) -> None:
    _gpus(cluster, taken_share)
    for number in range(cluster.waiting):
        _asking(cluster, number, 2, f'device.attributes["{GPUS}"].model == "h100"', "numa")


def _unlike_claims(cluster: Cluster) -> None:
    _gpus(cluster, 0.5)
    draw, attributes = cluster.random, f'device.attributes["{GPUS}"]'
    for number in range(cluster.waiting):
        more = draw.choice(["", f' && {attributes}.model != "l4"', f" && {attributes}.index < 6"])
        expression = _with_memory(draw.randint(1, 80_000)) + more
        same = draw.choice(["", "numa", "link"])
        _asking(cluster, number, draw.randint(1, 2 if same == "link" else 3), expression, same)


def _impossible_claims(cluster: Cluster) -> None:
    _gpus(cluster, 0.3)
    for number in range(cluster.waiting):
        _asking(cluster, number, 3, _with_memory(1000 + number), "link")


def _got_devices(decision: Decision, state: ClusterState) -> bool:
    return state.objects.of(ResourceClaim)[decision.pod].status.allocation is not None


def _got_none(decision: Decision, state: ClusterState) -> bool:
    return decision.outcome == "unschedulable" and "cannot allocate all claims" in decision.message


WORKLOADS = (
    Workload("devices, all free", partial(_like_claims, taken_share=0), _got_devices),
    Workload("devices, half taken", partial(_like_claims, taken_share=0.5), _got_devices),
    Workload("devices, no two claims alike", _unlike_claims, _got_devices),
    Workload("devices, fit nowhere", _impossible_claims, _got_none),
)
