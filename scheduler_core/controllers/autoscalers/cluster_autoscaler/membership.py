"""Which nodes belong to which group. Only the cloud knows, but each provider's names show it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from scheduler_core.controllers.autoscalers.cluster_autoscaler.status import GroupStatus
from scheduler_core.controllers.node_lifecycle import is_control_plane
from scheduler_core.model.karpenter import NODE_POOL
from scheduler_core.model.meta import Labels
from scheduler_core.model.node import INSTANCE_TYPE, POOL_LABELS, Node

NODE_GROUP = "kscheduler/node-group"
"""On a node that a simulated cluster-autoscaler has started: the ID of its group."""

_GKE = re.compile(r".*/zones/(?P<zone>[^/]+)/instanceGroups/(?P<stem>[^/]+?)(-grp)?")
_CLUSTER_API = re.compile(r"Machine(Deployment|Set|Pool)/[^/]+/(?P<stem>[^/]+)")
_POOL_IN_ID = {
    "eks.amazonaws.com/nodegroup": re.compile(r"eks-(.+)-\w{8}(?:-\w{4}){3}-\w{12}"),
    "alpha.eksctl.io/nodegroup-name": re.compile(r"eksctl-.+?-nodegroup-(.+)-NodeGroup-\w+"),
    "kubernetes.azure.com/agentpool": re.compile(r"aks-([a-z0-9]+)-\d+-vms+"),
    # kOps appends the cluster's domain.
    "kops.k8s.io/instancegroup": re.compile(r"([^./]+)\.[^/.]+\.(?:[^/.]+\.)*[a-z]{2,}"),
}
_POOL_LABELS = (
    *(key for key in POOL_LABELS if key not in (NODE_POOL, INSTANCE_TYPE)),
    "doks.digitalocean.com/node-pool-id",
    "hcloud/node-group",
)
_MACHINES = (
    "cluster.x-k8s.io/owner-name",
    "cluster.x-k8s.io/machine",
    "machine.openshift.io/machine",
)
# What follows a group's name in those of its machines: AKS counts in base 36, the others add one
# or two random parts.
_MACHINE_SUFFIX = re.compile(r"[0-9a-z]{6}|(-[0-9a-z]{4,16}){1,2}")


@dataclass(frozen=True)
class GroupId:
    """What a group's ID at its cloud says about it."""

    text: str

    @cached_property
    def stem(self) -> str:
        """The ID without its path, which the names of its machines may start with."""
        match = _GKE.fullmatch(self.text) or _CLUSTER_API.fullmatch(self.text)
        return match["stem"] if match else self.text

    @cached_property
    def pool(self) -> str:
        """The value of its nodes' pool label, if the provider's naming shows that."""
        return next(iter(self.labels.values()), "")

    def zone(self, known: Iterable[str]) -> str:
        """The one that it names in full, or by its end, as `general-1a` names us-east-1a."""
        if match := _GKE.fullmatch(self.text):
            return match["zone"]
        name, zones = self.pool or self.stem, set(filter(None, known))
        last = name.rpartition("-")[2]
        # A region's other zones may have no node at present.
        lettered = (zone for zone in zones if re.fullmatch(r".+[-\d][a-z]", zone))
        region = zones | {zone[:-1] + letter for zone in lettered for letter in "abcdef"}
        found = [zone for zone in region if has_words(name, zone)]
        if not found and re.fullmatch(r"\d?[a-z]", last):
            found = [zone for zone in (region if last[1:] else zones) if zone.endswith(last)]
        return found[0] if len(found) == 1 else ""

    @property
    def labels(self) -> Labels:
        """The pool label that its nodes are sure to have."""
        return {key: m[1] for key, form in _POOL_IN_ID.items() if (m := form.fullmatch(self.text))}

    def family(self, zone: str) -> str:
        """What it has in common with the same group in other zones."""
        if _GKE.fullmatch(self.text):
            return self.stem.rpartition("-")[0]
        name = f"-{_dashed(self.pool or self.stem)}-"
        if has_words(name, zone):
            return name.replace(f"-{_dashed(zone)}-", "--")
        return name[:-1].rpartition("-")[0] + "--"

    def likeness(self, pools: Iterable[str]) -> tuple[int, int]:
        """To a node with these pool labels. More is better, and zeros are none."""
        best = 0, 0
        for pool in pools:
            if pool in (self.pool, self.stem):
                best = max(best, (2, len(pool)))
            elif not self.pool and (has_words(self.stem, pool) or self.stem == f"aks{pool}"):
                best = max(best, (1, len(pool)))
        return best


def pools_of(node: Node) -> tuple[str, ...]:
    return tuple(filter(None, map(node.metadata.labels.get, _POOL_LABELS)))


def members(groups: Sequence[GroupStatus], nodes: Iterable[Node]) -> dict[str, list[Node]]:
    """By the group's ID. A node that could be of several groups is of none."""
    nodes = [node for node in nodes if NODE_POOL not in node.metadata.labels]
    zones = {node.zone for node in nodes}
    ids = {each.name: GroupId(each.name) for each in groups}
    zone_of = {name: each.zone(zones) for name, each in ids.items()}
    sizes = {each.name: each.health.node_counts.registered.total for each in groups}
    empty = {g.name for g in groups if not (sizes[g.name] or g.health.cloud_provider_target)}
    stems: dict[str, list[str]] = {}
    for name, each in ids.items():
        stems.setdefault(each.stem.lower(), []).append(name)

    def by_labels(pools: tuple[str, ...], zone: str) -> list[str]:
        scores = {name: each.likeness(pools) for name, each in ids.items()}
        # A word in the name is weak evidence, which the zone or the status's count overrules.
        scores = {
            name: score
            for name, score in scores.items()
            if score[0] == 2 or (score[0] and zone_of[name] in ("", zone) and name not in empty)
        }
        best = max(scores.values(), default=None)
        return [name for name, score in scores.items() if score == best]

    found: dict[str, list[Node]] = {name: [] for name in ids}
    labelled: dict[tuple[tuple[str, ...], str], list[str]] = {}
    rest = []
    for node in nodes:
        own = node.metadata.annotations.get(NODE_GROUP, "")
        names = [own] if own in ids else _by_machine(node, stems)
        if not names:
            if (key := (pools_of(node), node.zone)) not in labelled:
                labelled[key] = by_labels(*key)
            names = labelled[key]
        if len(names) > 1:
            names = [name for name in names if zone_of[name] == node.zone] or names
            names = [name for name in names if name not in empty]
        if len(names) == 1:
            found[names[0]].append(node)
        elif not is_control_plane(node):
            rest.append(node)
    lacking = [name for name in ids if sizes[name] and not found[name]]
    if len(lacking) == 1 and sizes[lacking[0]] == len(rest):
        found[lacking[0]] = rest
    return found


def _by_machine(node: Node, stems: dict[str, list[str]]) -> list[str]:
    """The groups with the longest name from which that of the node or its machine is made."""
    owners = filter(None, map(node.metadata.annotations.get, _MACHINES))
    for name in (*(owner.rpartition("/")[2] for owner in owners), node.name):
        ends = len(name), len(name) - 6, *(i for i, c in enumerate(name) if c == "-")
        for end in sorted(ends, reverse=True):
            exact = end == len(name) and name != node.name
            if name[:end] in stems and (exact or _MACHINE_SUFFIX.fullmatch(name, end)):
                return stems[name[:end]]
    return []


def has_words(name: str, part: str) -> bool:
    return f"-{_dashed(part)}-" in f"-{_dashed(name)}-"


def _dashed(name: str) -> str:
    return name.lower().replace("_", "-").replace(".", "-")
