"""Gathers every group's reasons for a pod that cluster-autoscaler launches no node for."""

from collections.abc import Mapping
from dataclasses import replace

from scheduler_core.controllers.api_server import ApiServer
from scheduler_core.controllers.autoscalers.cluster_autoscaler.estimator import Packer
from scheduler_core.controllers.autoscalers.cluster_autoscaler.events import BY_EVENT
from scheduler_core.controllers.autoscalers.cluster_autoscaler.groups import NodeGroup
from scheduler_core.controllers.autoscalers.cluster_autoscaler.holds import Holds
from scheduler_core.controllers.autoscalers.cluster_autoscaler.obstacles import (
    EmptyNode,
    obstacle,
    of_the_pod,
)
from scheduler_core.controllers.autoscalers.cluster_autoscaler.templates import (
    Template,
    in_each_zone,
)
from scheduler_core.controllers.autoscalers.common.plan import Obstacle
from scheduler_core.model.node import ZONE
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import counted, listed

MAX_SIZE = "maxSize"
"""The key of the obstacle of a group that is at its maximum."""


class Refusals:
    """`room` is how many more nodes each group may have, once it has launched all it will."""

    def __init__(
        self,
        api: ApiServer,
        packer: Packer,
        templates: Mapping[str, list[Template]],
        room: Mapping[str, int],
        holds: Holds,
    ) -> None:
        self._closed, self._packer, self._room, self._holds = api.closed_zones, packer, room, holds
        self._templates, self._before = templates, api.before
        self._by_zone: dict[Template, dict[str, EmptyNode]] = {}
        self._empty = {each: EmptyNode(packer, each) for own in templates.values() for each in own}

    def of(self, pod: Pod, told: str) -> list[Obstacle]:
        """`told` is when and why an event has refused the pod. Empty if a group would take it."""
        if own := of_the_pod(self._packer, pod):
            return [own]
        found = [*self._holds.of_cluster]
        for group in (own[0].group for own in self._templates.values()):
            against = self._against(group, pod)
            unsure = all(each.kind == "unknown" for each in against)
            if unsure and self._holds.of_cluster:
                continue
            if unsure and told:
                why = f"nothing is known against it, but cluster-autoscaler refused the pod {told}"
                against = [obstacle(group, "pool", why, BY_EVENT)]
            elif not against:
                return []  # The rounds ran out.
            found += against
        return found + self._holds.unread or [obstacle(None, "pool", "it has no node group")]

    def _against(self, group: NodeGroup, pod: Pod) -> list[Obstacle]:
        """A maximum comes last, since raising it alone may not help."""
        found, held = self._in_best_zone(group, pod), [*self._holds.of_group(group)]
        if self._room[group.id] <= 0:
            more = group.max_size - group.target
            why = f"it is at its maximum of {counted(group.max_size, 'node')}"
            why += f", with {more:,} that it launches for other pods" * (more > 0)
            held.append(obstacle(group, "limit", why, MAX_SIZE))
        return [each for each in found if not (held and each.kind == "unknown")] + held

    def _in_best_zone(self, group: NodeGroup, pod: Pod) -> list[Obstacle]:
        own = self._templates[group.id]
        if not own[0].like and (lost := self._lost_zones_needed(own[0], pod)):
            why = f"the pod needs a node in {listed(lost, 3, 'or')}, which is lost"
            return [obstacle(group, "capacity", why, ZONE)]
        tries = [self._in_zone(each, self._empty[each].obstacles_to(pod)) for each in own]
        anywhere = [
            [_in_any_zone(each, template.zone) for each in found]
            for template, found in zip(own, tries, strict=True)
        ]
        if len(own) > 1 and all(found == anywhere[0] for found in anywhere):
            return anywhere[0]
        return min(tries, key=lambda found: (len(found), [o.kind for o in found] != ["capacity"]))

    def _lost_zones_needed(self, empty: Template, pod: Pod) -> list[str]:
        """Empty unless only lost zones suit the pod. Then it is no matter what the nodes are."""
        if not self._closed:
            return []
        if empty not in self._by_zone:
            zoned = in_each_zone(empty, self._before)
            self._by_zone[empty] = {each.zone: EmptyNode(self._packer, each) for each in zoned}
        nodes = self._by_zone[empty]
        if empty.zone and empty.zone not in nodes:
            nodes[empty.zone] = self._empty[empty]
        suited = [zone for zone, node in nodes.items() if not node.bars_by_labels(pod)]
        return suited if self._closed.issuperset(suited) else []

    def _in_zone(self, template: Template, found: list[Obstacle]) -> list[Obstacle]:
        group, zone = template.group, template.zone
        if zone not in self._closed or any(each.kind != "unknown" for each in found):
            return found
        if any(each.zone not in self._closed for each in self._templates[group.id]):
            return [
                obstacle(group, "capacity", f"the pod needs a node in {zone}, which is lost", ZONE)
            ]
        if not group.zone and len(group.nodes) < 2 and not found:
            # One node does not show whether the group has other zones.
            return [obstacle(group, "unknown", f"capacity outside {zone}", ZONE)]
        return [obstacle(group, "capacity", f"it launches in {zone}, which is lost", ZONE)]


def _in_any_zone(found: Obstacle, zone: str) -> Obstacle:
    return replace(found, why=found.why.replace(f" in {zone},", " in any of its zones,"))
