"""Seeded random clusters that exercise every default kube-scheduler plugin."""

from dataclasses import dataclass

from tests.conformance.generator import config, devices, nodes, pods, policy, storage
from tests.conformance.generator.draft import Draft
from tests.support.cluster.api import Object

__all__ = ["THEMES", "Scenario", "generate"]

EVERYDAY = {"resources", "placement", "affinity", "spread"}
THEMES = {
    "resources": {"resources"},
    "resize": {"resources", "resize"},
    "admission": {"resources", "placement", "priority", "admission"},
    "placement": {"placement"},
    "affinity": {"affinity"},
    "spread": {"spread", "placement"},
    "mixed": EVERYDAY,
    "config": EVERYDAY | {"config"},
    "profiles": EVERYDAY | {"config", "profiles"},
    "large": EVERYDAY | {"large"},
    "preemption": {"priority"},
    "preemption-mixed": EVERYDAY | {"priority"},
    "preemption-volumes": {"priority", "volumes"},
    "nominated": {"priority", "nominated", "placement", "affinity", "spread"},
    "volumes": {"volumes"},
    "devices": {"devices"},
    "extenders": {"resources", "placement", "affinity", "extenders"},
    "extenders-preemption": {"priority", "extenders"},
    "extenders-nominated": {"priority", "extenders", "nominated"},
    "everything": EVERYDAY
    | {"resize", "admission", "priority", "volumes", "devices", "config", "profiles"},
}


@dataclass
class Scenario:
    """A cluster, and the pending pods (`probes`) to put to its scheduler one at a time."""

    cluster: list[Object]
    probes: list[Object]
    config: Object | None = None


def generate(theme: str, seed: int, probes: int) -> Scenario:
    draft = Draft(f"conformance/{theme}/{seed}", THEMES[theme])
    nodes.add_nodes(draft)
    settings = config.scheduler_config(draft)
    policy.add_policies(draft)
    if draft.has("volumes"):
        storage.add_storage(draft)
    if draft.has("devices"):
        devices.add_devices(draft)
    pods.add_placed(draft)
    if draft.has("nominated"):
        pods.add_nominees(draft)
    pending = [pods.probe(draft, f"probe-{i}") for i in range(probes)]
    return Scenario(draft.objects, pending, settings)
