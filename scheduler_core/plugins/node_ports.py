"""NodePorts: two pods on a node cannot share a host port."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from scheduler_core.framework.cycle import Cycle, PodBatch
from scheduler_core.framework.events import ClusterEvent
from scheduler_core.framework.plugin import Filter, PreFilter
from scheduler_core.framework.results import Blocker, Cause, Leeway
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import listed
from scheduler_core.state.arrays import Ints, Mask
from scheduler_core.state.pod_info import ANY_IP, HostPort, PodInfo, PortNumber, host_ports_of
from scheduler_core.versions.quirks import Quirk

IN_USE = Cause(
    "node(s) didn't have free ports for the requested pod ports", "host port {} already in use"
)


@dataclass(frozen=True)
class PortsState:
    wanted: list[HostPort]
    change: Mapping[HostPort, Ints]
    """How a dry run has changed the number of holders of each conflicting port."""


class NodePorts(PreFilter, Filter):
    wakes_on = (Node, Pod)

    def may_help(self, pod: Pod, event: ClusterEvent) -> bool:
        if event.pod_left and (gone := event.placed_before):
            return any(a.clashes(b) for a in host_ports_of(pod) for b in host_ports_of(gone))
        return event.node_added

    def pre_filter(self, cycle: Cycle) -> PortsState | None:
        wanted = [mark for mark in cycle.info.marks if isinstance(mark, HostPort)]
        return PortsState(wanted, {}) if wanted else None

    def recount(self, cycle: Cycle, data: PortsState, batch: PodBatch, sign: int) -> PortsState:
        change = dict(data.change)
        numbers = {PortNumber(port.protocol, port.port) for port in data.wanted}
        holders = [info for number in numbers for info in batch.holding(number).infos]
        for port in {port for info in holders for port in _conflicting_ports(info, data.wanted)}:
            before = cycle.pods.count(port) + change.get(port, 0)
            moved = batch.count(port)
            after = np.maximum(before + sign * moved, 0)
            shared = (moved > 0) & (after > 0)
            if sign < 0 and shared.any() and cycle.mirrors(Quirk.SHARED_PORT_FREED):
                after[shared] = 0
            change[port] = after - cycle.pods.count(port)
        return PortsState(data.wanted, change) if change else data

    def filter(self, cycle: Cycle, data: PortsState, nodes: Mask) -> list[Blocker]:
        count, blockers = cycle.pods.count, []
        for port in data.wanted:
            if port.ip == ANY_IP:
                holders = count(PortNumber(port.protocol, port.port))
            else:
                holders = count(port) + count(HostPort(ANY_IP, port.protocol, port.port))
            for other, change in data.change.items():
                if port.clashes(other):
                    holders = holders + change
            blockers.append(Blocker(IN_USE, holders > 0, (port,), partial(_holders, cycle, port)))
        return blockers

    def leeway(self, cycle: Cycle, data: PortsState) -> Leeway:
        return Leeway(conflicts=[PortNumber(port.protocol, port.port) for port in data.wanted])


def _conflicting_ports(info: PodInfo, wanted: list[HostPort]) -> list[HostPort]:
    return [
        mark
        for mark in info.marks
        if isinstance(mark, HostPort) and any(mark.clashes(port) for port in wanted)
    ]


def _holders(cycle: Cycle, port: HostPort, row: int) -> str:
    holders = [
        f"{info.key} on {'every address (no hostIP)' if held.ip == ANY_IP else held.ip}"
        for info in cycle.pods.on(row)
        for held in _conflicting_ports(info, [port])
    ]
    return f"needs host port {port}, which is held" + (f" by {listed(holders)}" if holders else "")
