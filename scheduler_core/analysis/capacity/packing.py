"""Buying nodes greedily, one shape at a time, until the pods have a place or nothing helps."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from scheduler_core.analysis.capacity.offers import Offer, size_price
from scheduler_core.analysis.capacity.trials import Trials
from scheduler_core.controllers.daemonset import targets_node
from scheduler_core.framework.decision import Decision
from scheduler_core.framework.engine import Engine
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_groups import PodGroup, PodGroupSpec
from scheduler_core.model.requests import Amounts, pod_requests
from scheduler_core.plugins.common.gangs import gang_key, gang_named
from scheduler_core.simulate.new_nodes import add_nodes
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.simulate.scenario import MAX_NEW_NODES
from scheduler_core.state import ClusterState, Delete, Put


def loosened_groups(state: ClusterState, engine: Engine) -> Iterator[PodGroup]:
    """With no minimum, for the gangs that have pods enough. Whole plans meet the real ones."""
    keys = {gang_key(pod) for pod in state.waiting.values()} - {""}
    for key in sorted(keys) if PodGroup.__name__ in engine.add_ons else ():
        gang = gang_named(state, key)
        if gang.group and len(gang.pending) >= gang.lacking:
            yield replace(gang.group, spec=PodGroupSpec())


def in_whole_gangs(pods: set[str], state: ClusterState, engine: Engine) -> set[str]:
    """Of these waiting pods, leaves out those who are too few to start their gang."""
    if PodGroup.__name__ not in engine.add_ons:
        return pods
    gangs = {key: gang_key(state.waiting[key]) for key in pods}
    sizes = Counter(gangs.values())
    short = {key for key, size in sizes.items() if key and size < gang_named(state, key).lacking}
    return {key for key in pods if gangs[key] not in short}


Plan = Counter[Offer]

# Their no can turn into a yes once other pods are placed.
_ABOUT_OTHER_PODS = ("InterPodAffinity", "PodTopologySpread")
# About as many pods as a node holds: enough to judge a shape by.
_SAMPLE = 120
# Buying goes on in doubling lots for as long as they are this well used, next to the first node.
_WORTH_REPEATING = 0.95
# So that a pod which requests nothing still counts.
_MIN_WEIGHT = 0.01


@dataclass(frozen=True, eq=False)
class Sort:
    """Pods that the scheduler cannot tell apart. Where one does not fit, none does."""

    example: Pod
    requests: Amounts
    suits: frozenset[Offer]
    """Those whose empty node has nothing against it, or nothing that other pods cannot change."""
    needs_new: bool
    """Whether every node that is there already has something of that kind against it."""

    @property
    def has_hope(self) -> bool:
        return bool(self.suits) or not self.needs_new

    @cached_property
    def weight(self) -> float:
        return size_price(self.requests) + _MIN_WEIGHT


Waiting = dict[Sort, list[Pod]]


class Lot(NamedTuple):
    """Some nodes of one offer, and what came of adding them."""

    offer: Offer
    gain: float
    heaviest: float
    state: ClusterState
    left: Waiting


Preference = Callable[[Lot], tuple[float, ...]]

GREEDY_ORDERS: tuple[Preference, ...] = (
    lambda lot: (lot.gain / lot.offer.price, lot.gain),
    lambda lot: (lot.heaviest, lot.gain / lot.offer.price),
    lambda lot: (lot.gain, -lot.offer.price),
)
"""The most for the money; the largest pod first; and the fewest nodes."""


class Showroom:
    """A cluster with one empty node of each offer, to ask what each would make of a pod."""

    def __init__(self, trials: Trials, state: ClusterState, offers: Iterable[Offer]) -> None:
        self._trials = trials
        self.sandbox = trials.sandbox(state)
        for group in list(loosened_groups(state, trials.engine)):
            self.sandbox.put(group)
        self.nodes: dict[Offer, str] = {}
        for offer in offers:
            trials.beat()
            self.nodes[offer] = add_nodes(self.sandbox, offer.node)[0].name

    def decide(self, pod: Pod) -> Decision:
        self._trials.beat()
        return self.sandbox.engine.decide(self.sandbox.state, pod, self._trials.now)

    def row(self, offer: Offer) -> int:
        return self.sandbox.state.nodes.row[self.nodes[offer]]

    def free(self, offer: Offer) -> Amounts:
        """What its DaemonSet pods leave."""
        nodes, pods, row = self.sandbox.state.nodes, self.sandbox.state.pods, self.row(offer)
        return {r: int(nodes.allocatable(r)[row] - pods.requested(r)[row]) for r in nodes.resources}

    def homeless_daemon(self, offer: Offer) -> Pod | None:
        waiting = self.sandbox.state.waiting
        pods = (waiting[key] for key in self.sandbox.origins if key in waiting)
        return next((p for p in pods if p.is_daemon and targets_node(p, self.nodes[offer])), None)

    def sort_of(self, pod: Pod) -> Sort:
        nodes, requests = self.sandbox.state.nodes, pod_requests(pod)[0]
        if pod.scheduler_name not in self.sandbox.engine.profiles:
            return Sort(pod, requests, frozenset(), needs_new=True)
        barred = nodes.none
        for blocker in self.decide(pod).blockers:
            if blocker.plugin not in _ABOUT_OTHER_PODS:
                barred = barred | blocker.nodes
        suits = frozenset(offer for offer in self.nodes if not barred[self.row(offer)])
        needs_new = (barred | nodes.named(self.nodes.values())).all()
        return Sort(pod, requests, suits, bool(needs_new))


def likeness(pod: Pod) -> bytes:
    # Each pod's token volume has a name of its own, and a claim from a template is the pod's alone.
    volumes = tuple(replace(volume, name="") for volume in pod.spec.volumes)
    own = pod.spec.resource_claims or any(volume.ephemeral for volume in volumes)
    facts = pod.namespace, pod.metadata.labels, replace(pod.spec, volumes=volumes)
    unique = pod.name if own or pod.status.nominated_node_name else ""
    return msgspec.json.encode((facts, unique), enc_hook=str)


def buy(
    trials: Trials,
    state: ClusterState,
    waiting: Waiting,
    offers: Sequence[Offer],
    prefer: Preference,
) -> tuple[Plan, list[Pod]]:
    """What to add to `state` for these pods, and those of them that still have no place."""
    state, plan = state.fork(), Plan()
    for group in list(loosened_groups(state, trials.engine)):
        state.apply(Put(group))
    for key in list(state.waiting):
        state.apply(Delete(Pod, key))
    left = dict(sorted(waiting.items(), key=lambda pair: -pair[0].weight))
    while left and plan.total() < MAX_NEW_NODES:
        best = _best(trials, state, left, offers, prefer, _SAMPLE)
        if best is None and len(left) > _SAMPLE:
            best = _best(trials, state, left, offers, prefer, len(left))
        if best is None:
            break
        lot, count = _add(trials, state, left, best, 1), 1
        if not lot.gain:
            break
        enough = _WORTH_REPEATING * lot.gain
        while lot.gain >= count * enough:
            state, left = lot.state, lot.left
            plan[best] += count
            count = min(2 * count, MAX_NEW_NODES - plan.total())
            if not count or sum(s.weight * len(pods) for s, pods in left.items()) < count * enough:
                break
            lot = _add(trials, state, left, best, count)
    return plan, [pod for pods in left.values() for pod in pods]


def _best(
    trials: Trials,
    state: ClusterState,
    left: Waiting,
    offers: Sequence[Offer],
    prefer: Preference,
    sample: int,
) -> Offer | None:
    lots = []
    for offer in offers:
        if suited := [sort for sort in left if offer in sort.suits]:
            some = {sort: left[sort] for sort in suited[:: max(1, len(suited) // sample)]}
            lot = _add(trials, state, some, offer, 1)
            if lot.gain:
                lots.append((prefer(lot), offer))
    return max(lots, key=lambda pair: pair[0])[1] if lots else None


def _add(trials: Trials, state: ClusterState, waiting: Waiting, offer: Offer, count: int) -> Lot:
    sandbox = trials.sandbox(state)
    add_nodes(sandbox, replace(offer.node, count=count))
    left, placed = dict(waiting), list[float]()
    turn = list(waiting)
    while turn:
        before = len(placed)
        for sort in turn:
            pods = left[sort]
            fitted = next(
                (i for i, p in enumerate(pods) if not _place(trials, sandbox, p)), len(pods)
            )
            placed += [sort.weight] * fitted
            left[sort] = pods[fitted:]
        turn = [s for s in turn if left[s] and len(placed) > before and _minds_others(s.example)]
    left = {sort: pods for sort, pods in left.items() if pods}
    return Lot(offer, round(sum(placed), 9), max(placed, default=0), sandbox.state, left)


def _place(trials: Trials, sandbox: Sandbox, pod: Pod) -> bool:
    sandbox.put(pod)
    if pod.key in trials.settle(sandbox).placements:
        return True
    sandbox.delete(pod)
    return False


def _minds_others(pod: Pod) -> bool:
    """Whether placing other pods can make room for this one."""
    affinity = pod.spec.affinity
    return bool(pod.spec.topology_spread_constraints or (affinity and affinity.pod_affinity))
