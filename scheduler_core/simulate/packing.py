"""Fills nodes that do not exist yet, by the engine. Node plans and cluster-autoscaler use it."""

from collections.abc import Callable, Container, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Generic, TypeVar

import numpy as np
from msgspec.structs import replace

from scheduler_core.controllers.autoscalers.common.plan import NewNode
from scheduler_core.controllers.daemon_pods import targets_node
from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.decision import Decision
from scheduler_core.framework.engine import Engine
from scheduler_core.framework.filtering import NodeSampler
from scheduler_core.model.devices import ResourceSlice
from scheduler_core.model.instance_types import size_price
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_groups import PodGroup, PodGroupSpec
from scheduler_core.model.pod_spec import equivalence_key
from scheduler_core.model.quantity import CPU, MEMORY, PODS
from scheduler_core.model.requests import Amounts, pod_requests
from scheduler_core.model.storage import CSINode
from scheduler_core.plugins import DEFAULT_PLUGINS
from scheduler_core.plugins.common.gangs import gang_key, gang_named
from scheduler_core.plugins.common.pvcs import pvc_of
from scheduler_core.plugins.node_resources_fit import NodeResourcesFit
from scheduler_core.simulate.new_nodes import join
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.state import ClusterState, Delete, Put
from scheduler_core.state.arrays import Mask
from scheduler_core.state.cluster import on_node
from scheduler_core.state.extended_resources import backed_requests

Offer = TypeVar("Offer", bound=Hashable)
"""Whatever stands for one kind of new node."""

# These plugins may accept a node that they rejected, once other pods are placed.
ABOUT_OTHER_PODS = ("InterPodAffinity", "PodTopologySpread")
# So that a pod which requests nothing still counts.
_MIN_WEIGHT = 0.01


@dataclass(frozen=True, eq=False)
class PodClass(Generic[Offer]):
    """An equivalence class: pods that are scheduled alike. If one does not fit, none does."""

    example: Pod
    requests: Amounts
    offers: frozenset[Offer]
    """The offers whose empty node accepts it, or could once other pods are placed."""
    needs_new: bool
    """Whether every existing node rejects it, for a reason that other pods cannot change."""
    decision: Decision | None = None
    """Among the templates. None if its scheduler has no profile."""

    @property
    def has_hope(self) -> bool:
        return bool(self.offers) or not self.needs_new

    @cached_property
    def weight(self) -> float:
        return size_price(self.requests) + _MIN_WEIGHT


PendingByClass = dict[PodClass[Offer], list[Pod]]
Fittings = dict[Hashable, list[Pod | CSINode] | None]
"""What a new node of each kind comes with. Packings of the same cluster may share it."""


class Packing:
    """A sandbox of its own, in which pods are placed in an order of our choosing."""

    def __init__(
        self,
        sandbox: Sandbox,
        check_cancelled: Callable[[], None] = lambda: None,
        fittings: Fittings | None = None,
    ) -> None:
        self.sandbox = sandbox
        self._check_cancelled = check_cancelled
        self._fittings = {} if fittings is None else fittings
        self._sampler = NodeSampler()

    @classmethod
    def beside(cls, sandbox: Sandbox, state: ClusterState) -> "Packing":
        """For an autoscaler that acts in `sandbox`, and sees the cluster as `state`."""
        engine = sandbox.engine.only_filters()
        return _like(sandbox, without_waiting_pods(state, engine), engine)

    @property
    def state(self) -> ClusterState:
        return self.sandbox.state

    def fork(self) -> "Packing":
        twin = _like(self.sandbox, self.state, self.sandbox.engine)
        twin._fittings = self._fittings
        return twin

    def add(self, new: list[NewNode], kind: Hashable = None) -> None:
        """Nodes of one `kind` get copies of the first one's pods, which spares the controllers."""
        if new and kind is not None and kind not in self._fittings:
            join(self.sandbox, new[:1])
            self._fittings[kind], new = self._fittings_of(new[0].node.name), new[1:]
        if (fittings := self._fittings.get(kind)) is None:
            if new:
                join(self.sandbox, new)
            return
        for each in new:
            self.sandbox.deliver(Put(each.node))
        for name, obj in product((each.node.name for each in new), fittings):
            if isinstance(obj, Pod):
                own = f"{obj.name}-{name}"
                obj = on_node(replace(obj, metadata=replace(obj.metadata, name=own, uid=own)), name)
            else:
                obj = replace(obj, metadata=replace(obj.metadata, name=name))
            self.sandbox.deliver(Put(obj))

    def _fittings_of(self, node: str) -> list[Pod | CSINode] | None:
        """None if it has devices, which take more than a new name to copy."""
        objects = self.state.objects
        if any(each.spec.node_name == node for each in objects.of(ResourceSlice).values()):
            return None
        return [*self.sandbox.pods_on(node), *filter(None, [objects.get(CSINode, node)])]

    def barred(self, pod: Pod) -> Mask:
        """The nodes that reject it, for a reason that placing other pods cannot change."""
        return rejected(self.decide(pod), but_by=ABOUT_OTHER_PODS)

    def lacks_room(self, pod: Pod) -> bool:
        """True only if NodeResourcesFit would reject every node, so that no attempt is needed."""
        state, profile = self.state, self.sandbox.engine.profile_for(pod)
        if not any(isinstance(each, NodeResourcesFit) for each in profile.filters):
            return False
        nodes, pods, requests = state.nodes, state.pods, pod_requests(pod, state.version)[0]
        roomy = pods.per_node < nodes.allocatable(PODS)
        # A config can have the plugin ignore other resources, but not these.
        for name in (CPU, MEMORY):
            if amount := requests.get(name):
                roomy &= nodes.allocatable(name) - pods.requested(name) >= amount
        return not np.count_nonzero(roomy)

    def bind(self, pod: Pod, node: str) -> None:
        """To a node that `decide` has accepted. Only the scheduler allocates devices."""
        if pod.spec.resource_claims or backed_requests(pod_requests(pod)[0], self.state):
            self.place(replace(pod, status=replace(pod.status, nominated_node_name=node)))
        else:
            self.sandbox.deliver(Put(on_node(pod, node)))

    def decide(self, pod: Pod) -> Decision:
        self._check_cancelled()
        return self.sandbox.engine.decide(self.sandbox.state, pod, self.sandbox.now)

    def place(self, pod: Pod) -> bool:
        """Leaves it to the scheduler. A pod that finds no node is taken away again."""
        if self.lacks_room(pod) or not self.sandbox.engine.has_profile(pod):
            return False
        if needs_only_a_node(pod, self.state, self.sandbox.engine):
            return self._place_directly(pod)
        self.sandbox.put(pod)
        self.sandbox.run()
        if pod.key in self.sandbox.placements:
            return True
        self.sandbox.delete(pod)
        return False

    def place_in_turn(self, pods: Sequence[Pod], like: Mapping[str, bytes]) -> list[Pod]:
        """As the scheduler would with this queue, but with no binding cycle and no kubelet.

        For Pending pods that `needs_only_a_node`. `like` has each one's `equivalence_key`.
        Returns those that are left, in the same order.
        """
        turn, placements = pods, self.sandbox.placements
        failed_at: dict[bytes, int] = {}
        while turn:
            before = len(placements)
            for pod in turn:
                last = failed_at.get(key := like[pod.key])
                if last is not None and (last == len(placements) or not _depends_on_others(pod)):
                    continue
                if self.lacks_room(pod) or not self._place_directly(pod):
                    failed_at[key] = len(placements)
            pods = [pod for pod in pods if pod.key not in placements]
            turn = list(filter(_depends_on_others, pods)) if len(placements) > before else []
        return list(pods)

    def _place_directly(self, pod: Pod) -> bool:
        self._check_cancelled()
        sandbox = self.sandbox
        cycle = Cycle(sandbox.state, pod, sandbox.now, seed=sandbox.seed)
        if node := sandbox.engine.attempt(cycle, self._sampler).decision.node:
            sandbox.deliver(Put(sandbox.bound_to(pod, node)))
            sandbox.placements[pod.key] = node
        return node is not None

    def fill(self, waiting: PendingByClass[Offer]) -> tuple[list[float], PendingByClass[Offer]]:
        """Places all that fit, class by class. Returns their weights, and the other pods."""
        left, placed = dict(waiting), list[float]()
        turn = list(waiting)
        while turn:
            before = len(placed)
            for pod_class in turn:
                pods = left[pod_class]
                fitted = next((i for i, p in enumerate(pods) if not self.place(p)), len(pods))
                placed += [pod_class.weight] * fitted
                left[pod_class] = pods[fitted:]
            turn = [
                each
                for each in turn
                if left[each] and len(placed) > before and _depends_on_others(each.example)
            ]
        return placed, {pod_class: pods for pod_class, pods in left.items() if pods}


class TemplateNodes(Packing, Generic[Offer]):
    """A cluster with one empty node of each offer, to test which of them a pod fits."""

    def __init__(self, sandbox: Sandbox, check_cancelled: Callable[[], None] = lambda: None):
        super().__init__(sandbox, check_cancelled)
        for group in list(_groups_without_minimum(sandbox.state, sandbox.engine)):
            sandbox.put(group)
        self.nodes: dict[Offer, str] = {}
        """The caller adds each node to the sandbox, and its name here."""
        self._classes: dict[bytes, PodClass[Offer]] = {}

    def row(self, offer: Offer) -> int:
        return self.sandbox.state.nodes.row[self.nodes[offer]]

    def free(self, offer: Offer) -> Amounts:
        """The node's allocatable, less the requests of its DaemonSet pods."""
        nodes, pods, row = self.sandbox.state.nodes, self.sandbox.state.pods, self.row(offer)
        return {r: int(nodes.allocatable(r)[row] - pods.requested(r)[row]) for r in nodes.resources}

    def unschedulable_daemon(self, offer: Offer) -> Pod | None:
        waiting = self.sandbox.state.waiting
        pods = (waiting[key] for key in self.sandbox.created if key in waiting)
        return next((p for p in pods if p.is_daemon and targets_node(p, self.nodes[offer])), None)

    def class_of(self, pod: Pod) -> PodClass[Offer]:
        """Ask only once all the nodes are there, since the answer is kept."""
        if (key := equivalence_key(pod)) not in self._classes:
            self._classes[key] = self._new_class(pod)
        return self._classes[key]

    def _new_class(self, pod: Pod) -> PodClass[Offer]:
        nodes, requests = self.state.nodes, pod_requests(pod, self.state.version)[0]
        if not self.sandbox.engine.has_profile(pod):
            return PodClass(pod, requests, frozenset(), needs_new=True)
        decision = self.decide(pod)
        decision.drop_details()
        barred = rejected(decision, but_by=ABOUT_OTHER_PODS)
        offers = frozenset(offer for offer in self.nodes if not barred[self.row(offer)])
        needs_new = (barred | nodes.named(self.nodes.values())).all()
        return PodClass(pod, requests, offers, bool(needs_new), decision)


def rejected(decision: Decision, but_by: Container[str]) -> Mask:
    """The nodes that any plugin but these has rejected."""
    found = np.zeros(len(decision.nodes), dtype=bool)
    for blocker in decision.blockers:
        if blocker.plugin not in but_by:
            found |= blocker.nodes
    return found


def _like(model: Sandbox, state: ClusterState, engine: Engine) -> Packing:
    sandbox = Sandbox(state, engine, model.now, model.seed)
    sandbox.before, sandbox.upgraded = model.before, model.upgraded
    return Packing(sandbox)


def without_waiting_pods(state: ClusterState, engine: Engine) -> ClusterState:
    """A fork to pack in: its pods come one by one, so no gang may wait for the rest."""
    state = state.fork()
    for group in list(_groups_without_minimum(state, engine)):
        state.apply(Put(group))
    for key in list(state.waiting):
        state.apply(Delete(Pod, key))
    return state


def _groups_without_minimum(state: ClusterState, engine: Engine) -> Iterator[PodGroup]:
    """PodGroups with no minMember, for gangs with enough pods. Whole plans meet the real ones."""
    keys = {gang_key(pod) for pod in state.waiting.values()} - {""}
    for key in sorted(keys) if PodGroup.__name__ in engine.add_ons else ():
        gang = gang_named(state, key)
        if gang.group and len(gang.pending) >= gang.lacking:
            yield replace(gang.group, spec=PodGroupSpec())


def needs_only_a_node(pod: Pod, state: ClusterState, engine: Engine) -> bool:
    """Whether no plugin has anything to reserve, wait for or write when it is bound."""
    own = engine.profile_for(pod).plugins.values()
    if engine.extenders or state.nominations or any(type(p) not in DEFAULT_PLUGINS for p in own):
        return False
    pvcs = (pvc_of(pod, each, state.objects) for each in pod.spec.volumes if pod.claim_name(each))
    devices = pod.spec.resource_claims or backed_requests(pod_requests(pod)[0], state)
    return not devices and all(pvc and pvc.spec.volume_name for pvc in pvcs)


def _depends_on_others(pod: Pod) -> bool:
    """Whether placing other pods can make room for this one."""
    affinity = pod.spec.affinity
    return bool(pod.spec.topology_spread_constraints or (affinity and affinity.pod_affinity))
