"""The labels that Karpenter knows without being told, and their other names."""

from collections.abc import Iterable, Iterator

from scheduler_core.controllers.autoscalers.common.known_types import OF_THE_TYPE
from scheduler_core.controllers.autoscalers.common.requirements import Allowed
from scheduler_core.model.karpenter import CAPACITY_TYPE, NODE_POOL, NodeClassRef
from scheduler_core.model.meta import Labels
from scheduler_core.model.node import (
    ARCHITECTURE,
    BETA_REGION,
    BETA_ZONE,
    HOSTNAME,
    INSTANCE_TYPE,
    INSTANCE_TYPE_LABELS,
    OS,
    REGION,
    ZONE,
)
from scheduler_core.state.nodes import NodeTable

_WELL_KNOWN = frozenset(
    {
        *(NODE_POOL, CAPACITY_TYPE, ZONE, REGION, INSTANCE_TYPE, ARCHITECTURE, OS),
        *("node.kubernetes.io/windows-build", "eks.amazonaws.com/compute-type"),
    }
)
_FORMER_NAMES = {
    BETA_ZONE: ZONE,
    BETA_REGION: REGION,
    INSTANCE_TYPE_LABELS[1]: INSTANCE_TYPE,
    "beta.kubernetes.io/arch": ARCHITECTURE,
    "beta.kubernetes.io/os": OS,
}


def is_well_known(key: str) -> bool:
    """Whether a pod may ask for the label although no NodePool names it."""
    return key in _WELL_KNOWN or bool(OF_THE_TYPE.match(key))


def is_restricted(key: str) -> bool:
    domain = key.rpartition("/")[0]
    return key == HOSTNAME or (f".{domain}".endswith(".karpenter.sh") and key not in _WELL_KNOWN)


def node_class_label(reference: NodeClassRef) -> Labels:
    return {f"{reference.group}/{reference.kind.lower()}": reference.name} if reference.kind else {}


def _usual_name(key: str) -> str:
    """Storage drivers and clouds repeat the zone under keys of their own."""
    if key.startswith("topology.") and key.endswith(("/zone", "/zone-id")):
        return ZONE
    return _FORMER_NAMES.get(key, key)


class Aliases:
    """Translates labels to their usual names, and gives a new node the others too."""

    def __init__(self, nodes: NodeTable) -> None:
        self._zones: dict[str, dict[str, str]] = {}
        """For each other name in use, the zone that each of its values stands for."""
        for node in {node.zone: node for node in nodes.objects}.values():
            for key, value in node.metadata.labels.items():
                if self.name(key) == ZONE != key and node.zone:
                    self._zones[key][value] = node.zone

    def name(self, key: str) -> str:
        if (usual := _usual_name(key)) != key:
            self._zones.setdefault(key, {})
        return usual

    def translated(self, rules: Iterable[tuple[str, Allowed]]) -> Iterator[tuple[str, Allowed]]:
        for key, allowed in rules:
            name, zones = self.name(key), self._zones.get(key)
            if not zones:
                yield name, allowed
                continue
            only = allowed.only and frozenset(zones.get(each, each) for each in allowed.only)
            excluded = frozenset(zones.get(each, each) for each in allowed.excluded)
            yield name, allowed._replace(only=only, excluded=excluded)

    def completed(self, labels: Labels) -> Labels:
        others = {}
        for key, zones in self._zones.items():
            if value := labels.get(_usual_name(key)):
                others[key] = next((own for own, zone in zones.items() if zone == value), value)
        return others | labels
