"""Schedules one pod on two states of a cluster, to explain why it fitted then and not now."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, zip_longest
from typing import NamedTuple, cast

from msgspec.structs import replace

from scheduler_core.analysis.diff.attribution import ChangeFinder
from scheduler_core.analysis.diff.cluster import Difference, spec_changes
from scheduler_core.explain import Explainer, Explanation, ExplanationContext
from scheduler_core.explain.estimate import without_pod
from scheduler_core.explain.rejections import NodeBlocker, blocker_groups, blockers_of
from scheduler_core.framework.decision import Decision
from scheduler_core.model.devices import ResourceClaim
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.node import CORDON
from scheduler_core.model.pod import Pod
from scheduler_core.model.storage import PersistentVolume
from scheduler_core.model.text import counted, listed
from scheduler_core.model.workloads import workload_of
from scheduler_core.state import ClusterState, Delete, Put
from scheduler_core.state.arrays import rows_of
from scheduler_core.state.objects import pvcs_of

_MAX_NODES = 12
_MAX_BLOCKERS = 3


class ComparedState(NamedTuple):
    explainer: Explainer
    lock: AbstractContextManager[object] = nullcontext()
    """Guards the explainer's state. The two sides' locks are never held together."""


@dataclass(frozen=True)
class PodFit:
    """Where the pod fits on one of the two states."""

    outcome: str
    fitting: frozenset[str]
    nodes: int
    cause: str
    """Why no node fits. Empty if one does."""
    actual: Pod | None
    """The pod of that name, as it really was."""


@dataclass(frozen=True)
class LostNode:
    """A node that the pod fitted then, and does not now."""

    name: str
    blockers: list[tuple[NodeBlocker, str]]
    """Each with the change that brought it, if one was found. Empty if the node is gone."""


@dataclass(frozen=True)
class PodDifference:
    """How a pod's chances differ between two states, and why."""

    key: str
    then: PodFit
    now: PodFit
    lost: list[LostNode]
    """Some of the nodes that fitted then and do not now, with every kind of blocker among them."""
    losses: list[str]
    """All of those nodes, each counted once, under the commonest of its blockers."""
    own_changes: list[str]
    """How the pod differs from those that its workload had then."""
    scaling: str
    """How its workload's size has changed, if it has."""

    @property
    def lost_count(self) -> int:
        return len(self.then.fitting - self.now.fitting)

    @property
    def gained(self) -> list[str]:
        return sorted(self.now.fitting - self.then.fitting)

    @property
    def summary(self) -> str:
        return f"{self.key} {self._fate}."

    @property
    def _fate(self) -> str:
        then, now = len(self.then.fitting), len(self.now.fitting)
        if then:
            after = f"fits on {now:,} now" if now else f"on none now: {self._why}"
            return f"fitted on {counted(then, 'node')} then, and {after}"
        if now:
            return f"fitted on no node then, and fits on {counted(now, 'node')} now"
        if self.now.outcome == "preempts":
            return "fitted on no node then, and fits now only by preempting other pods"
        if self.then.outcome == "preempts":
            return f"could preempt other pods then, and cannot now: {self.now.cause}"
        text = "would not have fitted then either"
        if self.own_changes:
            return f"{text}, but it differs from the pods of that time: {listed(self.own_changes)}"
        return f"{text}: {self.then.cause}" + (f"; {self.scaling}" if self.scaling else "")

    @property
    def _why(self) -> str:
        if self.lost_count == 1 and self.lost[0].blockers:
            name, [(blocker, change), *_] = self.lost[0].name, self.lost[0].blockers
            words = change or blocker.caption
            return f"{name} {words}" if words.startswith("was ") else f"on {name}, {words}"
        return listed(self.losses, most=2)


def compare_pod(
    key: str, then: ComparedState, now: ComparedState, difference: Difference
) -> PodDifference:
    """Both sides are asked about the pod as it is now or, if it is gone, as it was then.

    Raises InputError if neither has it.
    """
    home = now if key in difference.now[Pod] or key not in difference.then[Pod] else then
    with home.lock:
        real = home.explainer.pod(key)
        pod = _as_new(home.explainer, real)
        claims = list(_claims_and_volumes(home.explainer.state, pod))
    with then.lock:
        earlier = _without(then.explainer, pod, claims)
        before, _ = _ask(then.explainer, earlier, pod)
    with now.lock:
        after, decision = _ask(now.explainer, _without(now.explainer, pod, claims), pod)
        by_caption = _by_blocker(decision, before.fitting - after.fitting)
        in_turn = filter(None, chain.from_iterable(zip_longest(*by_caption.values())))
        rows = {name: row for row, name in enumerate(decision.nodes)}
        shown = {
            name: _without_cordon_taint(blockers_of(decision, rows[name])) if name in rows else []
            for name in sorted(islice(in_turn, _MAX_NODES))
        }
    with then.lock:
        finder = ChangeFinder(difference, earlier, pod, partial(_decide, then.explainer, pod))
        lost = [
            LostNode(name, [(blocker, finder.of(name, blocker)) for blocker in blockers])
            for name, blockers in shown.items()
        ]
    losses = [
        f"{caption} on {counted(len(names), 'node')}"
        if caption
        else f"{counted(len(names), 'node')} removed"
        for caption, names in by_caption.items()
    ]
    own = _own_changes(real, difference), _scaling(real, difference)
    return PodDifference(key, before, after, lost, losses, *own)


def _as_new(explainer: Explainer, pod: Pod) -> Pod:
    if not pod.awaits_node:
        _, pod = without_pod(explainer.state, pod, {gap.kind for gap in explainer.gaps_of(pod)})
    # With a nomination, the engine would look at no other node.
    return replace(pod, status=replace(pod.status, nominated_node_name=""))


def _claims_and_volumes(state: ClusterState, pod: Pod) -> Iterator[KubeObject]:
    """Claims come and go with their pod, so they are added to a state that lacks the pod."""
    for claim in pvcs_of(pod, state.objects):
        yield claim
        if volume := state.objects.get(PersistentVolume, claim.spec.volume_name):
            yield volume
    for entry in pod.spec.resource_claims + pod.status.resource_claim_statuses:
        if devices := state.objects.get(ResourceClaim, entry.resource_claim_name, pod.namespace):
            yield devices


def _without(explainer: Explainer, pod: Pod, claims: list[KubeObject]) -> ClusterState:
    """A fork in which the pod has no place yet."""
    there = explainer.state.objects.get(Pod, pod.key)
    state = without_pod(explainer.state, there, ())[0] if there else explainer.state.fork()
    state.apply(Delete(Pod, pod.key))
    for obj in () if there else claims:
        if not state.objects.get(type(obj), obj.key):
            state.apply(Put(obj))
    return state


def _decide(explainer: Explainer, pod: Pod, state: ClusterState) -> Decision:
    return explainer.engine.decide(state, pod, explainer.now, seed=explainer.seed)


def _ask(explainer: Explainer, state: ClusterState, pod: Pod) -> tuple[PodFit, Decision]:
    decision = _decide(explainer, pod, state)
    fitting = frozenset(decision.nodes[row] for row in rows_of(decision.feasible))
    cause = "" if fitting else Explanation(decision, ExplanationContext("estimated")).cause
    actual = explainer.state.objects.get(Pod, pod.key)
    return PodFit(decision.outcome, fitting, len(decision.nodes), cause, actual), decision


def _by_blocker(decision: Decision, names: frozenset[str]) -> dict[str, list[str]]:
    """By caption, the largest first. Nodes that are gone have an empty one."""
    groups = {"": set(names.difference(decision.nodes))}
    for group in blocker_groups(decision):
        groups.setdefault(group.caption, set()).update(decision.nodes[row] for row in group.rows)
    found, left = {}, set(names)
    while left & groups[caption := max(groups, key=lambda each: len(left & groups[each]))]:
        found[caption] = sorted(left & groups[caption])
        left -= groups[caption]
    return found


def _without_cordon_taint(blockers: list[NodeBlocker]) -> list[NodeBlocker]:
    """A cordon also blocks through the taint that mirrors it."""
    cordoned = any(blocker.plugin == "NodeUnschedulable" for blocker in blockers)
    return [b for b in blockers if not (cordoned and CORDON.key in b.caption)][:_MAX_BLOCKERS]


def _scaling(pod: Pod, difference: Difference) -> str:
    kind, name = workload_of(pod)
    own = (w for w in difference.workloads if (w.kind, w.key) == (kind, f"{pod.namespace}/{name}"))
    return next((f"its {kind} {w.words[0]}" for w in own if w.words[0].startswith("scaled")), "")


def _own_changes(pod: Pod, difference: Difference) -> list[str]:
    workload = workload_of(pod)
    earlier = cast("dict[str, Pod]", difference.then[Pod])
    if pod.key in earlier:
        peers = [earlier[pod.key]]
    else:
        neighbours = (p for key, p in earlier.items() if key.startswith(f"{pod.namespace}/"))
        peers = [other for other in neighbours if workload_of(other) == workload]
    if workload[0] == "DaemonSet":  # Each is tied to its own node by an affinity.
        peers = [replace(p, spec=replace(p.spec, affinity=pod.spec.affinity)) for p in peers]
    # Those that had a node are the ones of which it is said that they fitted.
    placed = (peer for peer in peers if peer.spec.node_name)
    return min((list(spec_changes(peer, pod)) for peer in placed), key=len, default=[])
