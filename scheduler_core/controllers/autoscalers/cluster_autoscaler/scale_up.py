"""cluster-autoscaler's scale-up: one group grows in each round, until no group helps a pod."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from scheduler_core.controllers.api_server import ApiServer
from scheduler_core.controllers.autoscalers.cluster_autoscaler.estimator import (
    Classes,
    Estimator,
    Option,
    Packer,
    depend_on_others,
)
from scheduler_core.controllers.autoscalers.cluster_autoscaler.events import Testimony
from scheduler_core.controllers.autoscalers.cluster_autoscaler.groups import NodeGroup, node_groups
from scheduler_core.controllers.autoscalers.cluster_autoscaler.holds import (
    EXPENDABLE_BELOW,
    Holds,
)
from scheduler_core.controllers.autoscalers.cluster_autoscaler.refusals import Refusals
from scheduler_core.controllers.autoscalers.cluster_autoscaler.templates import Template, templates
from scheduler_core.controllers.autoscalers.cluster_autoscaler.upcoming import (
    MAX_NODES_AT_ONCE,
    upcoming,
)
from scheduler_core.controllers.autoscalers.common.catalog import capacity_type_of, catalog_of
from scheduler_core.controllers.autoscalers.common.plan import Incoming, Launch, Obstacle, ScaleUp
from scheduler_core.controllers.autoscalers.common.requirements import selections_of_pod
from scheduler_core.model.instance_types import size_price
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_spec import equivalence_key
from scheduler_core.model.requests import pod_requests
from scheduler_core.model.text import listed
from scheduler_core.state import ClusterState, Delete, Put
from scheduler_core.state.cluster import on_node
from scheduler_core.versions.quirks import Quirk

NewPacker = Callable[[ClusterState], Packer]

# A spread over zones can hold a round to one node. The simulation comes back for the rest.
_MAX_ROUNDS = 200
# After so many rounds, it asks the other groups only once those that it grew last cannot help.
_FULL_ROUNDS = 12
_RECENT_ROUNDS = 4
# As many nodes as a cluster can have. A small status can ask for millions, over many groups.
_MAX_INCOMING = 5_000
_REPACKS = "cluster-autoscaler packs unlike pods again in any order, and may then ask for more"
_EXPANDER = "cluster-autoscaler's expander chooses among "
_DRA = "cluster-autoscaler heeds ResourceClaims only with --enable-dynamic-resource-allocation"


def grow_groups(api: ApiServer, pods: Sequence[Pod], new_packer: NewPacker | None) -> ScaleUp:
    """It runs every ten seconds, and so many times before its first node has started."""
    orchestrator = _Orchestrator(api)
    incoming = list(islice(orchestrator.incoming(), _MAX_INCOMING))
    if not pods:
        return ScaleUp(incoming=incoming)
    assert new_packer is not None
    return orchestrator.run(pods, incoming, new_packer(_snapshot(api.state, pods)))


def _snapshot(state: ClusterState, pods: Sequence[Pod]) -> ClusterState:
    """It overlooks expendable pods. That matters only to a pod that will not preempt them."""
    state = state.fork()
    meek = any(pod.spec.preemption_policy == "Never" for pod in pods)
    if meek and state.pods.any_below(EXPENDABLE_BELOW):
        for key, pod in list(state.objects.of(Pod).items()):
            if pod.spec.node_name and pod.priority < EXPENDABLE_BELOW:
                state.apply(Delete(Pod, key))
    for key, node in list(state.nominations.items()):
        state.apply(Put(on_node(state.waiting[key], node)))
    return state


class _Orchestrator:
    def __init__(self, api: ApiServer) -> None:
        self._api, self._groups = api, node_groups(api.state, api.before)
        self._templates = templates(api.state, api.before)
        self._testimony = Testimony(api, self._groups)
        self._holds = Holds(api, self._testimony)
        nodes = api.state.objects.of(Node)
        self._by_zone = {g.id: Counter(nodes[n].zone for n in g.nodes) for g in self._groups}
        self._room = {group.id: group.max_size - group.target for group in self._groups}
        self._grown: list[NodeGroup] = []
        self._launches: list[Launch] = []
        self._placed: dict[str, str] = {}
        self._rivals: set[str] = set()

    def incoming(self) -> Iterator[Incoming]:
        for group in self._groups:
            own, pods = self._templates[group.id], self._testimony.triggered.get(group.id, {})
            yield from upcoming(self._api, own, pods, partial(self._clouds_choice, own[0]))

    def run(self, pods: Sequence[Pod], incoming: list[Incoming], packer: Packer) -> ScaleUp:
        refused = {pod.key: [why] for pod in pods if (why := self._holds.of_pod(pod))}
        by_class: dict[tuple[bytes, bool], list[Pod]] = {}
        for pod in sorted((p for p in pods if p.key not in refused), key=_turn):
            told = bool(self._testimony.refusal(pod))
            by_class.setdefault((equivalence_key(pod), told), []).append(pod)
        packer.add([each.new for each in incoming if not each.stuck])
        left = self._place(packer, list(by_class.values()))
        if left and not self._holds.of_cluster:
            left = self._grow_for(packer, left)
        refusals = Refusals(self._api, packer, self._templates, self._room, self._holds)
        for alike in left:
            if reasons := refusals.of(alike[0], self._testimony.refusal(alike[0])):
                refused |= dict.fromkeys((pod.key for pod in alike), reasons)
        if stuck := [each.new for each in incoming if each.stuck]:
            packer.add(stuck)
            self._place(packer, left)
        return self._result(incoming, {k: v for k, v in refused.items() if k not in self._placed})

    def _place(self, packer: Packer, classes: Classes) -> Classes:
        """On the nodes that there are, or that are coming. Returns the other pods."""
        left = [[pod for pod in pods if pod.key not in self._placed] for pods in classes]
        for _ in range(_MAX_ROUNDS):
            placed = len(self._placed)
            for pods in left:
                while pods and (feasible := packer.decide(pods[0]).feasible).any():
                    self._bind(packer, pods.pop(0), packer.state.nodes.names[feasible.argmax()])
            left = [pods for pods in left if pods]
            if placed == len(self._placed) or not depend_on_others(left):
                break
        return left

    def _bind(self, packer: Packer, pod: Pod, node: str) -> None:
        packer.bind(pod, node)
        self._placed[pod.key] = node

    def _grow_for(self, packer: Packer, classes: Classes) -> Classes:
        known = [each for group in self._groups for each in self._open(group) if each.like]
        estimator, left = Estimator(packer, known, classes), classes
        for _ in range(_MAX_ROUNDS):
            hopeful = [pods for pods in left if not self._testimony.refusal(pods[0])]
            options = []
            if len(self._grown) > _FULL_ROUNDS:
                recent = {group.id: group for group in self._grown[-_RECENT_ROUNDS:]}
                options = list(self._options(estimator, recent.values(), hopeful))
            if not (options := options or list(self._options(estimator, self._groups, hopeful))):
                break
            self._grow(packer, options)
            left = self._place(packer, left)
        if len(self._launches) > 1 and sum(pods[0].key in self._placed for pods in classes) > 1:
            self._launches = [replace(n, estimated=n.estimated or _REPACKS) for n in self._launches]
        return left

    def _options(
        self, estimator: Estimator, groups: Iterable[NodeGroup], classes: Classes
    ) -> Iterator[Option]:
        for group in groups if classes else ():
            limit = min(self._room[group.id], MAX_NODES_AT_ONCE)
            if limit <= 0 or self._holds.of_group(group):
                continue
            own = [each for each in self._open(group) if each.like]
            # The template is any of its nodes, so in time each zone gets its turn.
            own = own if _mind_the_zone(classes) else own[:1]
            options = [estimator.option(each, classes, limit) for each in own]
            if (best := max(options, key=lambda o: len(o.keys), default=None)) and best.nodes:
                yield best

    def _open(self, group: NodeGroup) -> list[Template]:
        """The zone with the fewest nodes first."""
        own = (t for t in self._templates[group.id] if t.zone not in self._api.closed_zones)
        return sorted(own, key=lambda each: self._by_zone[group.id][each.zone])

    def _clouds_choice(self, wanted: Template) -> Template:
        """A group over several zones keeps them even, whichever zone a pod needs."""
        sizes = self._by_zone[wanted.group.id]
        own = self._open(wanted.group) or [wanted]
        chosen = min(own, key=lambda each: (sizes[each.zone], each is not wanted))
        sizes[chosen.zone] += 1
        return chosen

    def _grow(self, packer: Packer, options: list[Option]) -> None:
        """By the expander least-waste. Its flags may name another, so other orders take any."""
        api = self._api
        options.sort(key=lambda each: (each.waste, -self._room[each.template.group.id]))
        option = api.in_any_order(options)[0]
        template, group, keys = option.template, option.template.group, option.keys
        rivals = [o.template.group.name for o in options if not keys.isdisjoint(o.keys)]
        api.gambled |= len(rivals) > 1
        rivals += (each.name for each in self._groups if self._may_be_rival(each, option))
        estimated = template.estimated
        if len(self._open(group)) > 1:
            estimated = estimated or f"the cloud chooses the zone of a node of {group.name}"
        if len(rivals) > 1:
            self._rivals.update(rivals)
            estimated = _EXPANDER
        names = [api.node_name(group.stem) for _ in option.nodes]
        # It counts on its template's zone until the nodes have come.
        packer.add([template.new_node(name) for name in names], template)
        for name, pods in zip(names, option.nodes, strict=True):
            for pod in pods:
                self._bind(packer, pod, name)
            real = self._clouds_choice(template)
            self._launches.append(self._launch(real, name, pods, estimated))
        self._room[group.id] -= len(names)
        self._grown.append(group)

    def _may_be_rival(self, group: NodeGroup, option: Option) -> bool:
        """Whether it could grow, and has nodes of which too little is known to rule them out."""
        template = self._templates[group.id][0]
        if template.like or self._room[group.id] <= 0 or self._holds.of_group(group):
            return False
        labels = template.model.metadata.labels
        return any(
            all(rule.accepts(labels[key]) for key, rule in selection.items() if key in labels)
            for selection in selections_of_pod(option.nodes[0][0])
        )

    def _launch(self, template: Template, name: str, pods: list[Pod], estimated: str) -> Launch:
        new = template.new_node(name)
        optional = self._api.state.version.has(Quirk.AUTOSCALER_DRA_OPTIONAL)
        doubt = _DRA * (optional and any(pod.spec.resource_claims for pod in pods))
        if limit := self._testimony.cluster_limit:
            doubt = f'cluster-autoscaler has said "{limit}"'
        return Launch(
            "cluster-autoscaler",
            template.group.name,
            template.instance_type,
            capacity_type_of(new.node.metadata.labels),
            catalog_of(self._api.before).price_of(new.node),
            new,
            (),
            estimated,
            doubt,
        )

    def _result(self, incoming: list[Incoming], refused: dict[str, list[Obstacle]]) -> ScaleUp:
        on: dict[str, list[str]] = {}
        for key, node in self._placed.items():
            on.setdefault(node, []).append(key)
        launches = [replace(each, pods=tuple(on.pop(each.name))) for each in self._launches]
        # Each round has fewer rivals than the last, and one remark is enough for all.
        choice = _EXPANDER + listed(sorted(self._rivals), 4)
        launches = [
            replace(n, estimated=choice) if n.estimated == _EXPANDER else n for n in launches
        ]
        incoming = [replace(each, pods=tuple(on.pop(each.name, ()))) for each in incoming]
        expected = {key: node for node, keys in on.items() for key in keys}
        return ScaleUp(launches, incoming, refused, expected, list(self._placed))


def _turn(pod: Pod) -> tuple[int, float]:
    """It goes by priority alone. With the largest first, nodes hold what they were asked for."""
    return -pod.priority, -size_price(pod_requests(pod)[0])


def _mind_the_zone(classes: Classes) -> bool:
    keys = (key for pods in classes for each in selections_of_pod(pods[0]) for key in each)
    tied = any(pods[0].pvc_names for pods in classes) or any("zone" in key for key in keys)
    return tied or depend_on_others(classes)
