"""Why a scenario strands a pod, in a few words that its fellows share.

A cordon on the nodes that are being drained is no news. What matters is why no other node will do.
"""

from collections.abc import Collection, Iterable
from functools import reduce
from itertools import combinations

from scheduler_core.explain.confinement import obstacles_among
from scheduler_core.framework.decision import Decision
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import listed
from scheduler_core.plugins import node_affinity, volume_binding, volume_zone
from scheduler_core.plugins.common.node_selectors import wanted_nodes
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.state.arrays import Mask

_VOLUME = "volume"
_TIES = {
    volume_binding.UNREACHABLE.caption: _VOLUME,
    volume_binding.PROMISED.caption: _VOLUME,
    volume_zone.ELSEWHERE.caption: _VOLUME,
    node_affinity.SELECTOR.caption: "nodeSelector",
    node_affinity.AFFINITY.caption: "node affinity",
}
_KINDS = tuple(dict.fromkeys(_TIES.values()))
# The fewest ties that explain it are the ones to name.
_SETS = [ties for size in range(len(_KINDS)) for ties in combinations(_KINDS, size + 1)]
_BARRING = ("NodeUnschedulable", "TaintToleration")

NO_CONTROLLER = "it has no controller to make it again"
STAYS_ON_DEAD_NODE = "it tolerates its dead node for ever, so it is never replaced"
STATIC = "it is a static pod: preemption deletes its mirror, but its kubelet keeps the room"
NO_NODE_LEFT = "no node is left"
ALL_BARRED = "the nodes that are left are tainted or cordoned"
_VOLUME_BARRED = "the nodes that can reach its volume are tainted or cordoned"


def _tied(ties: tuple[str, ...], place: str, *, many: bool = False) -> str:
    if ties == (_VOLUME,):
        return f"{'their volumes are' if many else 'its volume is'} {place}"
    names = listed(f"{tie}s" if many and tie == _VOLUME else tie for tie in ties)
    verb, place = "ties" if len(ties) == 1 else "tie", place.replace("on ", "to ", 1)
    return f"their {names} {verb} them {place}" if many else f"its {names} {verb} it {place}"


_TAKEN = "on the nodes that are taken away"
_TIES_BY_CAUSE = {_tied(ties, _TAKEN): ties for ties in _SETS}
_PLURALS = {
    NO_CONTROLLER: "they have no controller to make them again",
    STAYS_ON_DEAD_NODE: "they tolerate their dead nodes for ever, so they are never replaced",
}


def said_of(cause: str, pods: int, *, there: bool = False) -> str:
    """A cause for so many pods, in a sentence that has named the nodes if `there`."""
    if ties := _TIES_BY_CAUSE.get(cause):
        return _tied(ties, "there" if there else _TAKEN, many=pods > 1)
    if pods == 1:
        return cause
    return _PLURALS.get(cause) or cause.replace("reach its volume", "reach their volumes")


def was_taken_from(pod: Pod, node: str, sandbox: Sandbox) -> bool:
    """Whether the node was taken away, and still had the labels that the pod asks for."""
    table = sandbox.state.nodes if node in sandbox.state.nodes.row else sandbox.before.nodes
    row = table.row.get(node)
    return node in sandbox.taken and row is not None and bool(wanted_nodes(pod, table)[row])


def stranding(decision: Decision, sandbox: Sandbox, *, uprooted: bool) -> str:
    """Empty if the usual words will do. `uprooted` is what `was_taken_from` says of the pod."""
    if decision.outcome != "unschedulable" or decision.failed:
        return ""
    if not decision.nodes:
        return NO_NODE_LEFT if sandbox.taken else ""
    if decision.blockers[0].stage == "PreFilter":
        return ""
    nodes = sandbox.state.nodes
    outside: dict[str, Mask] = {}
    barred = nodes.none
    for blocker in decision.blockers:
        tie = "node affinity" if blocker.stage == "Shortlist" else _TIES.get(blocker.cause.caption)
        if tie and blocker.nodes.any():
            outside[tie] = outside.get(tie, nodes.none) | blocker.nodes
        elif blocker.plugin in _BARRING:
            barred = barred | blocker.nodes
    left = ~(barred & nodes.named(sandbox.taken))
    if not left.any():
        return NO_NODE_LEFT

    def allowed(ties: Iterable[str]) -> Mask:
        return reduce(lambda mask, tie: mask & ~outside[tie], ties, nodes.all)

    for ties in (each for each in _SETS if outside.keys() >= set(each)):
        # Nodes that were removed are in no mask, so then only the pod's past can tell.
        if (uprooted or allowed(ties).any()) and not (allowed(ties) & left).any():
            return _tied(ties, _TAKEN)
    usable = allowed(outside) & left
    return _among(decision, usable, barred, outside) if usable.any() else ""


def _among(decision: Decision, usable: Mask, barred: Mask, ties: Collection[str]) -> str:
    """A node that the pod was never meant for says nothing about why it is stranded."""
    open_ = usable & ~barred
    first = obstacles_among(decision, open_ if open_.any() else usable)[0]
    if not open_.any() and len(first.rows) < usable.sum():
        return _VOLUME_BARRED if _VOLUME in ties else ALL_BARRED
    if _VOLUME in ties:
        return f"{first.caption} on the nodes that can reach its volume"
    if ties and first.plugin not in ("PodTopologySpread", "InterPodAffinity"):
        return f"{first.caption} on the selected nodes"
    return first.caption
