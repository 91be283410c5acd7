"""Short reasons why a scenario leaves a pod without a node, which pods can be grouped by.

The cordon on the drained nodes is expected, so the reason says why no other node fits.
"""

from collections.abc import Collection, Iterable
from functools import reduce
from itertools import combinations

import numpy as np

from scheduler_core.explain.rejections import obstacles_among
from scheduler_core.framework.decision import Decision
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import listed
from scheduler_core.plugins import node_affinity, volume_binding, volume_zone
from scheduler_core.plugins.common.node_selectors import matching_nodes
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.state.arrays import Mask

_VOLUME = "volume"
_PIN_OF = {
    volume_binding.UNREACHABLE.caption: _VOLUME,
    volume_binding.NODE_SELECTED.caption: _VOLUME,
    volume_zone.ELSEWHERE.caption: _VOLUME,
    node_affinity.SELECTOR.caption: "nodeSelector",
    node_affinity.AFFINITY.caption: "node affinity",
}
_PINS = tuple(dict.fromkeys(_PIN_OF.values()))
# A pin is what restricts a pod to some nodes. The smallest set that explains a failure is named.
_PIN_SETS = [pins for size in range(len(_PINS)) for pins in combinations(_PINS, size + 1)]
_BARRING = ("NodeUnschedulable", "TaintToleration")

NO_CONTROLLER = "it has no controller to make it again"
STAYS_ON_DEAD_NODE = "it tolerates its dead node for ever, so it is never replaced"
STATIC = "it is a static pod: preemption deletes its mirror, but its kubelet keeps the room"
NOT_REPLACED = "its controller makes no replacement"
NO_NODE_LEFT = "no node is left"
ALL_BARRED = "the nodes that are left are tainted or cordoned"
_VOLUME_BARRED = "the nodes that can reach its volume are tainted or cordoned"


def _pinned_text(pins: tuple[str, ...], place: str, *, many: bool = False) -> str:
    if pins == (_VOLUME,):
        return f"{'their volumes are' if many else 'its volume is'} {place}"
    names = listed(f"{pin}s" if many and pin == _VOLUME else pin for pin in pins)
    verb, place = "ties" if len(pins) == 1 else "tie", place.replace("on ", "to ", 1)
    return f"their {names} {verb} them {place}" if many else f"its {names} {verb} it {place}"


_TAKEN = "on the nodes that are taken away"
_PINS_BY_CAUSE = {_pinned_text(pins, _TAKEN): pins for pins in _PIN_SETS}
_PLURALS = {
    NO_CONTROLLER: "they have no controller to make them again",
    STAYS_ON_DEAD_NODE: "they tolerate their dead nodes for ever, so they are never replaced",
}


def cause_text(cause: str, pods: int, *, there: bool = False) -> str:
    """A cause, worded for that many pods. `there` means that the sentence has named the nodes."""
    if pins := _PINS_BY_CAUSE.get(cause):
        return _pinned_text(pins, "there" if there else _TAKEN, many=pods > 1)
    if pods == 1:
        return cause
    return _PLURALS.get(cause) or cause.replace("reach its volume", "reach their volumes")


def was_taken_from(pod: Pod, node: str, sandbox: Sandbox) -> bool:
    """Whether the node was taken away, and still had the labels that the pod asks for."""
    table = sandbox.state.nodes if node in sandbox.state.nodes.row else sandbox.before.nodes
    row = table.row.get(node)
    return (
        node in sandbox.closed_nodes and row is not None and bool(matching_nodes(pod, table)[row])
    )


def stranding_cause(decision: Decision, sandbox: Sandbox, *, displaced: bool) -> str:
    """The reason, or "" if the general explanation will do. `displaced` is `was_taken_from`."""
    if decision.outcome != "unschedulable" or decision.failed:
        return ""
    if not decision.nodes:
        return NO_NODE_LEFT if sandbox.closed_nodes else ""
    if decision.blockers[0].stage == "PreFilter":
        return ""
    # Nodes may have come or gone since the attempt.
    closed = np.array([name in sandbox.closed_nodes for name in decision.nodes])
    outside: dict[str, Mask] = {}
    barred = none = np.zeros_like(closed)
    for blocker in decision.blockers:
        pin = (
            "node affinity" if blocker.stage == "Shortlist" else _PIN_OF.get(blocker.cause.caption)
        )
        if pin and blocker.nodes.any():
            outside[pin] = outside.get(pin, none) | blocker.nodes
        elif blocker.plugin in _BARRING:
            barred = barred | blocker.nodes
    left = ~(barred & closed)
    if not left.any():
        return NO_NODE_LEFT

    def allowed(pins: Iterable[str]) -> Mask:
        return reduce(lambda mask, pin: mask & ~outside[pin], pins, ~none)

    for pins in (each for each in _PIN_SETS if outside.keys() >= set(each)):
        # Nodes that were removed are in no mask, so then only the pod's past can tell.
        if (displaced or allowed(pins).any()) and not (allowed(pins) & left).any():
            return _pinned_text(pins, _TAKEN)
    usable = allowed(outside) & left
    return _cause_among(decision, usable, barred, outside) if usable.any() else ""


def _cause_among(decision: Decision, usable: Mask, barred: Mask, pins: Collection[str]) -> str:
    """Looks only at nodes that the pod could use: the others say nothing about its failure."""
    open_ = usable & ~barred
    first = obstacles_among(decision, open_ if open_.any() else usable)[0]
    if not open_.any() and len(first.rows) < usable.sum():
        return _VOLUME_BARRED if _VOLUME in pins else ALL_BARRED
    if _VOLUME in pins:
        return f"{first.caption} on the nodes that can reach its volume"
    if pins and first.plugin not in ("PodTopologySpread", "InterPodAffinity"):
        return f"{first.caption} on the selected nodes"
    return first.caption
