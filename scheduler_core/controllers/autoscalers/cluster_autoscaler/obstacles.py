"""Says why a group launches no node for a pod, from the engine's blockers on its template."""

from collections.abc import Iterator
from functools import cached_property

from scheduler_core.controllers.autoscalers.cluster_autoscaler.estimator import Packer, trial_name
from scheduler_core.controllers.autoscalers.cluster_autoscaler.groups import NodeGroup
from scheduler_core.controllers.autoscalers.cluster_autoscaler.templates import Template
from scheduler_core.controllers.autoscalers.common.plan import Obstacle, ObstacleKind
from scheduler_core.controllers.autoscalers.common.requirements import selections_of_pod
from scheduler_core.framework.decision import CANNOT_JUDGE
from scheduler_core.framework.results import Blocker
from scheduler_core.model.node import HOSTNAME, is_tolerated
from scheduler_core.model.pod import Pod
from scheduler_core.model.quantity import CPU, MEMORY, PODS, format_amount
from scheduler_core.model.requests import pod_requests
from scheduler_core.model.text import amount_text, listed

_KINDS: dict[str, ObstacleKind] = {
    "DynamicResources": "size",
    "InterPodAffinity": "topology",
    "NodePorts": "ports",
    "NodeVolumeLimits": "volume",
    "PodTopologySpread": "topology",
    "VolumeBinding": "volume",
    "VolumeRestrictions": "volume",
    "VolumeZone": "volume",
}


def obstacle(
    group: NodeGroup | None, kind: ObstacleKind, why: str, key: str = "", *values: str
) -> Obstacle:
    return Obstacle("cluster-autoscaler", group.name if group else "", kind, why, key, values)


def of_the_pod(packer: Packer, pod: Pod) -> Obstacle | None:
    """What holds whatever the node is like."""
    for blocker in packer.decide(pod).blockers[:1]:
        if blocker.cause.reason.startswith(CANNOT_JUDGE):
            return obstacle(None, "unknown", blocker.cause.reason.removeprefix(CANNOT_JUDGE))
        if blocker.stage != "Filter" and blocker.nodes.all():
            return obstacle(None, "pod", f"no node would do: {blocker.caption}")
    return None


class EmptyNode:
    """One node of a template, alone in a copy of the cluster, as cluster-autoscaler tries it."""

    def __init__(self, packer: Packer, template: Template) -> None:
        self._base, self._template, self._group = packer, template, template.group

    @cached_property
    def _packer(self) -> Packer:
        packer = self._base.fork()
        packer.add([self._template.new_node(trial_name(0))], self._template)
        return packer

    @property
    def _row(self) -> int:
        return self._packer.state.nodes.row[trial_name(0)]

    def obstacles_to(self, pod: Pod) -> list[Obstacle]:
        blockers = [each for each in self._packer.decide(pod).blockers if each.nodes[self._row]]
        if not self._template.like:
            return list(self._certain(pod, blockers)) or [self._unknown(pod)]
        plugins = {each.plugin: each for each in reversed(blockers)}
        found = (each for blocker in reversed(plugins.values()) for each in self._of(pod, blocker))
        return sorted(found, key=lambda each: each.kind not in ("taint", "requirement"))

    def bars_by_labels(self, pod: Pod) -> bool:
        """Whether the labels that are known keep the pod off, whatever the node's size."""
        blockers = (each for each in self._packer.decide(pod).blockers if each.nodes[self._row])
        kinds = {_KINDS.get(each.plugin) for each in blockers}
        return bool(kinds & {"topology", "volume"}) or any(self._requirements(pod))

    def _of(self, pod: Pod, blocker: Blocker) -> list[Obstacle]:
        own = {
            "TaintToleration": self._taints,
            "NodeAffinity": self._requirements,
            "NodeResourcesFit": self._sizes,
        }
        found = list(own[blocker.plugin](pod)) if blocker.plugin in own else []
        kind, zone = _KINDS.get(blocker.plugin, "requirement"), self._template.zone
        place = f" in {zone}" * (bool(zone) and kind in ("volume", "topology"))
        return found or [obstacle(self._group, kind, f"on a new node{place}, {blocker.caption}")]

    def _taints(self, pod: Pod) -> Iterator[Obstacle]:
        for taint in self._packer.state.nodes.objects[self._row].spec.taints:
            if taint.effect != "PreferNoSchedule" and not is_tolerated(taint, pod.spec.tolerations):
                why = f"the pod does not tolerate its taint {taint}"
                yield obstacle(self._group, "taint", why, taint.key)

    def _requirements(self, pod: Pod) -> Iterator[Obstacle]:
        """Of the term that comes nearest. Without a node to go by, an unknown label may match."""
        labels = self._packer.state.nodes.objects[self._row].metadata.labels
        unmet = [
            [
                (key, rule)
                for key, rule in selection.items()
                if (self._template.like or key in labels) and not rule.accepts(labels.get(key))
            ]
            for selection in selections_of_pod(pod)
        ]
        for key, rule in min(unmet, key=len):
            has = f"its nodes have {labels[key]}" if key in labels else "its nodes lack that label"
            has = "a new node has another name" if key == HOSTNAME else has
            why = f"the pod needs {rule.describe(key)}, and {has}"
            yield obstacle(self._group, "requirement", why, key, *sorted(rule.only or ()))

    def _sizes(self, pod: Pod) -> Iterator[Obstacle]:
        state, row = self._packer.state, self._row
        for resource, own in (pod_requests(pod, state.version)[0] | {PODS: 1}).items():
            room = int(state.nodes.allocatable(resource)[row])
            used = state.pods.per_node if resource == PODS else state.pods.requested(resource)
            if not own or own <= room - (daemons := int(used[row])):
                continue
            why = f"its nodes have no {resource}"
            if room:
                why = f"its nodes have {amount_text(resource, room)}; the pod needs "
                why += format_amount(resource, own)
                why += f", and DaemonSets take {format_amount(resource, daemons)}" * bool(daemons)
            yield obstacle(self._group, "size", why, resource)

    def _certain(self, pod: Pod, blockers: list[Blocker]) -> Iterator[Obstacle]:
        """What the group's ID shows to be in the way, although none of its nodes is known."""
        yield from self._requirements(pod)
        if self._template.instance_type:
            yield from (each for each in self._sizes(pod) if each.key in (CPU, MEMORY))
        for blocker in blockers if self._template.zone else ():
            if blocker.caption.startswith("no access to the volume"):
                yield from self._of(pod, blocker)
                return

    def _unknown(self, pod: Pod) -> Obstacle:
        known = self._template.model.metadata.labels
        requests = pod_requests(pod)[0].items()
        amounts = [amount_text(name, amount) for name, amount in requests if amount]
        parts = [f"at least {listed(amounts, 5)}"] * bool(amounts)
        parts += (r.describe(k) for k, r in selections_of_pod(pod)[0].items() if k not in known)
        parts.append("and " * bool(parts) + "no taint that the pod does not tolerate")
        return obstacle(self._group, "unknown", ", ".join(parts))
