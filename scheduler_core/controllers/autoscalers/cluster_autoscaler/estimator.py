"""How many nodes of one group some pods need: first fit, with the largest pods first."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from scheduler_core.controllers.autoscalers.cluster_autoscaler.templates import Template
from scheduler_core.controllers.autoscalers.common.plan import NewNode
from scheduler_core.framework.decision import Decision
from scheduler_core.model.node import HOSTNAME
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_spec import hard_constraints, has_hard_pod_rules
from scheduler_core.model.quantity import CPU, MEMORY, ResourceList
from scheduler_core.model.requests import amounts_of, pod_requests
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask

# Adding a node costs as much as adding many, so some wait empty. A spread over nodes would count
# those, and so gets this many one by one.
_ONE_BY_ONE = 16


class Packer(Protocol):
    """A copy of the cluster in which the engine fills new nodes. `simulate.packing` has it."""

    @property
    def state(self) -> ClusterState: ...
    def fork(self) -> "Packer": ...
    def add(self, new: list[NewNode], kind: Hashable = None) -> None: ...
    def barred(self, pod: Pod) -> Mask: ...
    def decide(self, pod: Pod) -> Decision: ...
    def bind(self, pod: Pod, node: str) -> None: ...


Classes = list[list[Pod]]
"""Pods that are scheduled alike."""


@dataclass
class Option:
    """One way to scale up."""

    template: Template
    nodes: list[list[Pod]]

    @cached_property
    def keys(self) -> set[str]:
        return {pod.key for node in self.nodes for pod in node}

    @property
    def waste(self) -> float:
        """The idle share of the nodes' CPU plus that of their memory. It goes by capacity."""
        status = self.template.model.status
        size = status.capacity or status.allocatable
        used = sum(_share(pod, size) for node in self.nodes for pod in node)
        return round(2 - used / len(self.nodes), 9)


def trial_name(number: int) -> str:
    """No real node can have it."""
    return f"(template {number})"


def depend_on_others(classes: Classes) -> bool:
    return any(has_hard_pod_rules(pods[0].spec) for pods in classes)


class Estimator:
    """For some pods, which become fewer as `packer` is given nodes for them."""

    def __init__(self, packer: Packer, templates: list[Template], classes: Classes) -> None:
        self._packer, trial = packer, packer.fork()
        names = {template: trial_name(number) for number, template in enumerate(templates)}
        for template, name in names.items():
            trial.add([template.new_node(name)], template)
        nodes, placed = trial.state.nodes, trial.state.pods
        rows = {template: nodes.row[name] for template, name in names.items()}
        self._sizes = {
            template: tuple(
                (int(nodes.allocatable(r)[row]), int(placed.requested(r)[row]))
                for r in nodes.resources
            )
            for template, row in rows.items()
        }
        self._suited: dict[str, set[Template]] = {}
        for pods in classes:
            ruled = depend_on_others([pods])
            takes = ~trial.barred(pods[0]) if ruled else trial.decide(pods[0]).feasible
            suited = {template for template, row in rows.items() if takes[row]}
            self._suited |= {pod.key: suited for pod in pods}
        self._known: dict[Hashable, list[list[Pod]]] = {}

    def option(self, template: Template, classes: Classes, limit: int) -> Option:
        """With `limit` nodes at most."""
        suited = [pods for pods in classes if template in self._suited[pods[0].key]]
        tied = any(pods[0].pvc_names or pods[0].spec.resource_claims for pods in suited)
        if tied or depend_on_others(classes):
            return Option(template, self._pack(template, suited, limit))
        # Only the size matters then, which the same group in another zone shares.
        keys = tuple(pod.key for pods in suited for pod in pods)
        if (key := (self._sizes[template], min(limit, len(keys)), keys)) not in self._known:
            self._known[key] = self._pack(template, suited, limit)
        return Option(template, self._known[key])

    def _pack(self, template: Template, classes: Classes, limit: int) -> list[list[Pod]]:
        if not classes:
            return []
        bins = _Bins(self._packer.fork(), template, limit, (pods[0] for pods in classes))
        # It packs only the pods that an empty node takes, before any other is placed.
        classes = [c for c in classes if not depend_on_others([c]) or bins.accepting(c[0])[0]]
        room = template.model.status.allocatable
        for pods in sorted(classes, key=lambda pods: -_share(pods[0], room)):
            bins.pack(pods)
        return [pods for pods in bins.filled if pods]


class _Bins:
    def __init__(self, packer: Packer, template: Template, limit: int, pods: Iterable[Pod]) -> None:
        self._packer, self._template, self._limit = packer, template, limit
        spreads = (rule for pod in pods for rule in hard_constraints(pod.spec))
        self._counts_nodes = any(rule.topology_key == HOSTNAME for rule in spreads)
        self._names: list[str] = []
        self._next = 0
        self.filled: list[list[Pod]] = [[]]
        """The pods of each node that is in use. Only the last can be empty."""
        self._add_nodes()

    def accepting(self, pod: Pod) -> Sequence[bool]:
        """For each new node, in use or not."""
        feasible, row = self._packer.decide(pod).feasible, self._packer.state.nodes.row
        return [bool(feasible[row[name]]) for name in self._names]

    def pack(self, pods: list[Pod]) -> None:
        for pod in pods:
            fits, used = self.accepting(pod), len(self.filled)
            # The search goes on from the node after the last that it found.
            turn = ((self._next + step) % used for step in range(used))
            empty = used - 1 if fits[used - 1] else used
            index = next((each for each in turn if fits[each] and self.filled[each]), empty)
            if index == used:
                if not self.filled[-1] or used >= self._limit:
                    return
                self.filled.append([])
                if used == len(self._names):
                    self._add_nodes()
                    fits = self.accepting(pod)
                if not fits[index]:
                    return
            self._next = index + 1
            self._packer.bind(pod, self._names[index])
            self.filled[index].append(pod)

    def _add_nodes(self) -> None:
        have = len(self._names)
        count = 1 if self._counts_nodes and have < _ONE_BY_ONE else max(have, 1)
        names = [trial_name(number) for number in range(have, min(have + count, self._limit))]
        self._packer.add([self._template.new_node(name) for name in names], self._template)
        self._names += names


def _share(pod: Pod, size: ResourceList) -> float:
    requests, amounts = pod_requests(pod)[0], amounts_of(size)
    return sum(requests.get(r, 0) / amounts[r] for r in (CPU, MEMORY) if amounts.get(r))
