"""The Pending pods and the room for them as numbers, for bounds and arguments to work with."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping

import numpy as np

from scheduler_core.analysis.capacity.offers import NodeOffer
from scheduler_core.analysis.capacity.packing import NodeCounts
from scheduler_core.framework.engine import Engine
from scheduler_core.framework.plugin import Filter
from scheduler_core.model.node import HOSTNAME
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_spec import has_hard_pod_rules
from scheduler_core.model.quantity import PODS, is_extended
from scheduler_core.model.selectors import matches
from scheduler_core.plugins import DEFAULT_PLUGINS
from scheduler_core.plugins.node_resources_fit import NodeResourcesFit
from scheduler_core.simulate.packing import ABOUT_OTHER_PODS, PodClass, TemplateNodes, rejected
from scheduler_core.state.arrays import Ints, Mask
from scheduler_core.state.extended_resources import backing_classes
from scheduler_core.state.pod_info import ANY_IP, AffinityTerm, HostPort, PodInfo

_FIT = NodeResourcesFit.__name__
# What these make of a node depends on other pods only by what `Demand` has columns for.
_COUNTED_FILTERS = {_FIT, "InterPodAffinity", "NodePorts"} | {
    each.__name__ for each in DEFAULT_PLUGINS if issubclass(each, Filter) and each.ignores_pods
}


class Demand:
    """A row for each class of pods, and a *place* for each offer and then each existing node.

    The columns are resources. A host port, or anti-affinity of pods to their own kind by hostname,
    is a resource of which each node has one. Which places suit a class is the engine's word.
    """

    def __init__(
        self, templates: TemplateNodes[NodeOffer], pods: Mapping[str, Pod], existing: Iterable[str]
    ) -> None:
        """`existing` names the nodes that are there without a plan."""
        state, engine = templates.state, templates.sandbox.engine
        self.class_of = {key: templates.class_of(pod) for key, pod in pods.items()}
        self.classes = list(dict.fromkeys(self.class_of.values()))
        self.offers = list(templates.nodes)
        self.counts = self.counts_of(pods)
        shape = len(self.classes), len(state.nodes)
        takes = np.array([_accepting(c, ABOUT_OTHER_PODS, shape[1]) for c in self.classes], bool)
        suits = np.array([_accepting(c, (_FIT,), shape[1]) for c in self.classes], bool)
        takes, suits = takes.reshape(shape), suits.reshape(shape)
        useful = state.nodes.named(existing) & takes.any(axis=0)
        rows = [*map(templates.row, self.offers), *np.flatnonzero(useful).tolist()]
        self.takes: Mask = takes[:, rows]
        """Where a class fits now, or might once other pods are placed."""
        self.suits: Mask = suits[:, rows]
        """Where nothing but the room stands in its way now."""

        infos = [PodInfo(each.example, state.version) for each in self.classes]
        asked = [{PODS: 1} | {r: n for r, n in info.requests.items() if n} for info in infos]
        # Devices may be shared or reached from many nodes, so their sum bounds nothing.
        names = sorted({name for each in asked for name in each})
        known = [n for n in names if n not in backing_classes(state) and _is_checked(n, engine)]
        exclusive = list(_exclusive(infos, templates))
        needs = [[each.get(name, 0) for each in asked] for name in known]
        needs += [holders for holders in exclusive if holders is not None]
        free = [
            state.nodes.allocatable(name)[rows]
            - (state.pods.per_node if name == PODS else state.pods.requested(name))[rows]
            for name in known
        ]
        free += [np.ones(len(rows), dtype=np.int64)] * (len(needs) - len(known))
        requests = np.array(needs, dtype=np.int64).reshape(len(needs), len(infos)).T
        room = np.array(free, dtype=np.int64).reshape(len(needs), len(rows)).T
        # In units of the common divisor, "one more than there is room for" is a real amount.
        unit = np.maximum(np.gcd.reduce(requests, axis=0), 1)
        self.requests: Ints = requests // unit
        self.room: Ints = np.maximum(room, 0) // unit
        self.is_whole_story = (
            bool(known)
            and known == names
            and None not in exclusive
            and all(
                c.decision and set(c.decision.filters) <= _COUNTED_FILTERS for c in self.classes
            )
            and not any(has_hard_pod_rules(pod.spec) for pod in templates.sandbox.created.values())
        )
        """Whether a pod fits a place exactly if that suits it and has room, whatever is placed."""
        if self.is_whole_story:
            self.takes &= self.suits

    def counts_of(self, keys: Iterable[str]) -> Ints:
        """How many of these pods each class has."""
        counts = Counter(self.class_of[key] for key in keys if key in self.class_of)
        return np.array([counts[each] for each in self.classes], dtype=np.int64)

    def vector(self, plan: NodeCounts) -> Ints:
        return np.array([plan.get(offer, 0) for offer in self.offers], dtype=np.int64)

    def distinct(self, offers: list[NodeOffer]) -> list[NodeOffer]:
        """Of offers that no pod can tell apart, such as one shape in three zones, the cheapest."""
        if not self.is_whole_story:
            return offers
        found: dict[Hashable, NodeOffer] = {}
        for offer in offers:
            place = self.offers.index(offer)
            facts = self.room[place].tobytes(), self.takes[:, place].tobytes()
            found.setdefault((*facts, offer.pool, *sorted(offer.capacity.items())), offer)
        return list(found.values())


def _accepting(pod_class: PodClass[NodeOffer], plugins_aside: tuple[str, ...], nodes: int) -> Mask:
    if pod_class.decision is None:
        return np.zeros(nodes, dtype=bool)
    return ~rejected(pod_class.decision, but_by=plugins_aside)


def _is_checked(resource: str, engine: Engine) -> bool:
    """Whether every profile keeps pods off nodes that lack it."""
    for profile in engine.modelled.values():
        fit = next((each for each in profile.filters if isinstance(each, NodeResourcesFit)), None)
        if fit is None:
            return False
        if is_extended(resource) and (
            fit.args.ignored_resources or fit.args.ignored_resource_groups or engine.extenders
        ):
            return False
    return True


def _exclusive(
    infos: list[PodInfo], templates: TemplateNodes[NodeOffer]
) -> Iterator[list[int] | None]:
    """For each rule that lets a node have only one of some pods, a 1 for each of their classes.

    None for any other rule between pods.
    """
    state, profiles = templates.state, templates.sandbox.engine.modelled.values()
    enforced = set.intersection(*({each.name for each in p.filters} for p in profiles))
    for mark in dict.fromkeys(mark for info in infos for mark in info.marks):
        if isinstance(mark, HostPort):
            plain = mark.ip == ANY_IP and "NodePorts" in enforced
        elif isinstance(mark, AffinityTerm) and not mark.weight:
            plain = (
                mark.anti
                and mark.topology_key == HOSTNAME
                and "InterPodAffinity" in enforced
                and len(state.nodes.labels.topology(HOSTNAME).domains) == len(state.nodes)
                and mark.namespace_selector is None
                and all(_selects(mark, info.pod) == (mark in info.marks) for info in infos)
            )
        else:
            continue
        yield [int(mark in info.marks) for info in infos] if plain else None


def _selects(term: AffinityTerm, pod: Pod) -> bool:
    if term.selector is None or pod.namespace not in term.namespaces:
        return False
    return matches(term.selector, pod.metadata.labels)
