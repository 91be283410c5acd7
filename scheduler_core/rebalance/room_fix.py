"""Adds making room (evicting other pods) to a Pending pod's fixes, with its kubectl commands."""

import json
import shlex
from collections.abc import Iterator, Sequence
from urllib.parse import quote

from msgspec.structs import replace

from scheduler_core.analysis.autoscale import Forecast
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.analysis.fixes import Fix, FixReport, find_fixes
from scheduler_core.analysis.fixes.finder import MAX_FIXES, summary
from scheduler_core.analysis.fixes.patches import in_shell
from scheduler_core.analysis.fixes.result import FixChange, RoomMove
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import counted
from scheduler_core.rebalance.eviction_simulator import eviction_risk
from scheduler_core.rebalance.room import RoomPlan, make_room
from scheduler_core.state.schedulers import has_answered

_MILDER = {"uncordon", "toleration"}


def find_all_fixes(
    pod: Pod,
    context: AnalysisContext,
    kubectl_flags: Sequence[str] = (),
    known: Forecast | None = None,
) -> FixReport:
    """The fixes of `find_fixes`, plus moving other pods out of the way."""
    found = find_fixes(pod, context, kubectl_flags, known)
    served = context.engine.has_profile(pod) or has_answered(pod.scheduler_name, context.state)
    room = found.needed and served and make_room(pod, context)
    if not room:
        return found
    rank = next((i for i, fix in enumerate(found.fixes) if not _is_milder(fix)), len(found.fixes))
    rank = min(rank, MAX_FIXES - 1)
    fixes = [*found.fixes[:rank], _fix(room, kubectl_flags), *found.fixes[rank:]][:MAX_FIXES]
    return replace(found, verdict=summary(fixes), fixes=fixes)


def _is_milder(fix: Fix) -> bool:
    kinds = {change.kind for change in fix.changes}
    harmless = not (fix.victims or fix.outage)
    return fix.corrects_slip or (harmless and (fix.ends_stall or kinds <= _MILDER))


def _fix(room: RoomPlan, flags: Sequence[str]) -> Fix:
    moves = [
        RoomMove(pod.key, room.node, destination.node or "") for pod, destination in room.moves
    ]
    changes = [FixChange("move", f"Move {move.pod} to {move.to}", move=move) for move in moves]
    what = moves[0].pod if len(moves) == 1 else counted(len(moves), "pod")
    return Fix(
        f"Make room on {room.node} by moving {what}",
        changes,
        room.node,
        victims=[],
        adds_node=False,
        corrects_slip=False,
        side_effects=list(_effects(room)),
        commands=list(_commands(room, flags)),
    )


def _effects(room: RoomPlan) -> Iterator[str]:
    for pod, destination in room.moves:
        tie = ", or a node tied with it" * (len(destination.tied) > 1)
        yield f"{pod.key} is restarted, and goes to {destination.node}{tie}."
        if risk := eviction_risk(pod):
            yield f"{pod.key} is a pod of {risk}."
    if room.cordon:
        yield f"{room.node} is cordoned meanwhile, or a moved pod could come back."
    if room.competitor:
        yield f"The Pending pod {room.competitor.key} may take the room first."


def _commands(room: RoomPlan, flags: Sequence[str]) -> Iterator[str]:
    def kubectl(*arguments: str) -> str:
        return in_shell((arguments,), flags)

    if room.cordon:
        yield kubectl("cordon", room.node)
    for pod, _ in room.moves:
        space, name = (quote(part, safe="") for part in (pod.namespace, pod.name))
        # kubectl has no verb for an eviction, and a plain delete would ignore PDBs.
        evict = kubectl("create", "--raw", f"/api/v1/namespaces/{space}/pods/{name}/eviction")
        yield f"printf %s {shlex.quote(_eviction(pod))} | {evict} -f -"
        # Wait, or the next move or the uncordon could come before the replacement is scheduled.
        target = f"pod/{pod.name}", "-n", pod.namespace
        if (owner := pod.metadata.controller) and owner.kind == "StatefulSet":
            # Its name may be taken again at once, so `kubectl wait` could miss the deletion.
            where = kubectl("get", *target, "--ignore-not-found", "-o", "jsonpath={.spec.nodeName}")
            yield f"until {where} | grep -qvxF -e {shlex.quote(room.node)}; do sleep 1; done"
        else:
            yield kubectl("wait", *target, "--for=delete", "--timeout=5m")
    if room.cordon:
        yield kubectl("uncordon", room.node)


def _eviction(pod: Pod) -> str:
    body: dict[str, object] = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name},
    }
    if uid := pod.metadata.uid:
        body["deleteOptions"] = {"preconditions": {"uid": uid}}
    return json.dumps(body, separators=(",", ":"))
