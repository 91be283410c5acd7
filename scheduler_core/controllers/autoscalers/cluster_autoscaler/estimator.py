"""How many nodes of one group some pods need: first fit, with the largest pods first."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from scheduler_core.controllers.autoscalers.cluster_autoscaler.templates import Template
from scheduler_core.controllers.autoscalers.plan import NewNode
from scheduler_core.framework.decision import Decision
from scheduler_core.model.node import HOSTNAME
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_spec import hard_constraints
from scheduler_core.model.quantity import CPU, MEMORY, ResourceList
from scheduler_core.model.requests import amounts_of, pod_requests
from scheduler_core.state import ClusterState

# Adding a node costs as much as adding many, so some wait empty. A spread over nodes would count
# those, and so gets this many one by one.
_ONE_BY_ONE = 16
_FIRST_BATCH = 4


class Packer(Protocol):
    """A copy of the cluster in which the engine fills new nodes. `simulate.packing` has it."""

    @property
    def state(self) -> ClusterState: ...
    def fork(self) -> "Packer": ...
    def add(self, new: list[NewNode]) -> None: ...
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


def estimate(packer: Packer, template: Template, classes: Classes, limit: int) -> Option:
    """With `limit` nodes at most. `packer` stays as it is."""
    bins = _Bins(packer.fork(), template, limit, (pods[0] for pods in classes))
    # It packs only the pods that an empty node takes, before any other is placed.
    suited = [pods for pods in classes if bins.accepting(pods[0])[0]]
    room = template.model.status.allocatable
    for pods in sorted(suited, key=lambda pods: -_share(pods[0], room)):
        bins.pack(pods)
    return Option(template, [pods for pods in bins.filled if pods])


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
            index = next((each for each in turn if fits[each]), used)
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
        count = 1 if self._counts_nodes and have < _ONE_BY_ONE else max(have, _FIRST_BATCH)
        names = [trial_name(number) for number in range(have, min(have + count, self._limit))]
        self._packer.add([self._template.new_node(name) for name in names])
        self._names += names


def _share(pod: Pod, size: ResourceList) -> float:
    requests, amounts = pod_requests(pod)[0], amounts_of(size)
    return sum(requests.get(r, 0) / amounts[r] for r in (CPU, MEMORY) if amounts.get(r))
