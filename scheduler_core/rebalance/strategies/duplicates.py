"""RemoveDuplicates: spreads an owner's pods evenly over the nodes that could hold them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import ClassVar, Literal, NamedTuple

from scheduler_core.model.pod import Pod
from scheduler_core.model.text import counted
from scheduler_core.rebalance.descheduler.arguments import Choice
from scheduler_core.rebalance.descheduler.node_fit import admitting, node_rules
from scheduler_core.rebalance.descheduler.sweep import Scope, Sweep, least_important_first, some
from scheduler_core.rebalance.strategies.base import Measure, MovingStrategy
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask
from scheduler_core.state.pod_info import PodInfo


class _Group(NamedTuple):
    namespace: str
    kind: str
    name: str
    images: tuple[str, ...]


def _groups(pod: Pod) -> Iterator[_Group]:
    images = tuple(sorted([container.image for container in pod.spec.containers]))
    for owner in pod.metadata.owner_references:
        yield _Group(pod.namespace, owner.kind, owner.name, images)


class RemoveDuplicates(MovingStrategy, frozen=True):
    point: ClassVar[Literal["deschedule", "balance"]] = "balance"

    namespaces: Choice = Choice()
    exclude_owner_kinds: tuple[str, ...] = ()

    def check(self) -> None:
        self.namespaces.check("namespaces")

    def scope(self) -> Scope:
        return Scope(self.namespaces)

    def select(self, sweep: Sweep) -> str:
        groups: dict[_Group, list[PodInfo]] = defaultdict(list)
        for info in sweep.placed():
            for group in _groups(info.pod):
                groups[group].append(info)
        doubled = crowded = 0
        for group in sorted(groups):
            infos = groups[group]
            if len({info.pod.spec.node_name for info in infos}) < len(infos):
                doubled += 1
                crowded += self._thin_out(sweep, group, infos)
        if not doubled:
            return "No node has two pods of the same owner and images."
        among = f"{some(doubled, 'owner', 'has', 'have')} pods that share a node"
        if not crowded:
            return f"{among}, but no node has more than its share of them."
        return sweep.finding(f"{among}, and for {crowded:,} a node has more than its share")

    def measure(self, state: ClusterState, info: PodInfo, nodes: Mask) -> Measure:
        return _Crowding(state, info.pod, nodes, heeded=not self._exemption(info.pod))

    def _exemption(self, pod: Pod) -> str:
        for owner in pod.metadata.owner_references:
            if owner.kind in self.exclude_owner_kinds:
                return f"the strategy leaves out the pods of a {owner.kind}"
        return ""

    def _thin_out(self, sweep: Sweep, group: _Group, infos: list[PodInfo]) -> bool:
        """Whether a node has more than its share, of the pods that count or of them all."""
        why_not = {
            info.key: self._exemption(info.pod)
            or sweep.protection(info.pod)
            or sweep.evictor.late_objection(info.pod)
            for info in infos
        }
        movable = [info for info in infos if not why_not[info.key]]
        crowded = False
        for surplus, share in _surpluses(sweep, movable):
            crowded = True
            pods = "pods" if len(movable) == len(infos) else "evictable pods"
            held = f"{surplus[0].pod.spec.node_name} has {len(surplus)} {pods}"
            # The descheduler takes any. Pods that are leaving anyway cost nothing.
            surplus.sort(key=lambda info: (not sweep.has(info.pod), least_important_first(info)))
            for info in surplus[:-share]:
                sweep.offer(
                    info.pod, f"{held} of {group.kind} {group.name}, against a share of {share}"
                )
        if len(movable) < len(infos):
            for surplus, _ in _surpluses(sweep, infos):
                crowded = True
                for info in surplus:
                    if why_not[info.key]:
                        sweep.spare(info.pod, why_not[info.key])
        return crowded


def _surpluses(sweep: Sweep, infos: list[PodInfo]) -> Iterator[tuple[list[PodInfo], int]]:
    """The pods of each node that has more than its share of them, and that share."""
    by_node: dict[str, list[PodInfo]] = defaultdict(list)
    for info in infos:
        by_node[info.pod.spec.node_name].append(info)
    duplicates = (info.pod for together in by_node.values() for info in together[1:])
    if targets := _targets(sweep.state, duplicates, sweep.nodes):
        share = -(-len(infos) // targets)
        yield from ((together, share) for together in by_node.values() if len(together) > share)


def _targets(state: ClusterState, pods: Iterable[Pod], nodes: Mask) -> int:
    """How many nodes could hold these pods. A pod that only one node admits adds none."""
    targets = state.nodes.none
    for pod in {node_rules(pod): pod for pod in pods}.values():
        own = nodes & admitting(pod, state.nodes)
        if own.sum() > 1:
            targets = targets | own
    return int(targets.sum())


class _Crowding:
    """How many of the pod's kind each node has. Protected ones crowd a node as much as any."""

    def __init__(self, state: ClusterState, pod: Pod, nodes: Mask, *, heeded: bool) -> None:
        self._names, self._source, self._heeded = state.nodes.names, pod.spec.node_name, heeded
        index, rows = state.objects.index(Pod, _groups), state.nodes.row
        kin = {key: other for group in _groups(pod) for key, other in index[group].items()}
        self._counts = Counter(
            other.spec.node_name
            for other in kin.values()
            if other.spec.node_name in rows and not (other.finished or other.terminating)
        )
        total = sum(count for name, count in self._counts.items() if nodes[rows[name]])
        self._share = max(-(-total // max(_targets(state, [pod], nodes), 1)), 1)

    def objection(self, row: int) -> str:
        name, here = self._names[row], self._counts[self._source]
        if here <= self._share:
            return (
                f"{self._source} has no more than its share of {counted(self._share, 'such pod')}"
            )
        if (there := self._counts[name] + 1) >= here:
            return f"{name} would have {there} such pods, where {self._source} has {here}"
        return ""

    def harm(self, row: int) -> str:
        name = self._names[row]
        there = self._counts[name] + 1
        if self._heeded and there > max(self._share, self._counts[self._source]):
            return f"{name} would have {there} duplicates of it, against a share of {self._share}"
        return ""
