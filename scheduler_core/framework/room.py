"""The nodes that a pod fits on, and how much other pods would have to take to change that."""

from collections.abc import Iterable, Mapping
from datetime import datetime

import numpy as np

from scheduler_core.framework.cycle import Cycle, PodBatch
from scheduler_core.framework.engine import Attempt, Engine
from scheduler_core.framework.filtering import Filtering, PreFilterData
from scheduler_core.framework.plugin import Filter
from scheduler_core.framework.profile import Profile
from scheduler_core.framework.results import Leeway
from scheduler_core.model.pod import Pod
from scheduler_core.model.quantity import PODS
from scheduler_core.model.selectors import PodSelector
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Floats, Ints, Mask, rows_of
from scheduler_core.state.pod_info import ATTACHABLE, Mark, PodInfo

_BUILT_IN = "scheduler_core.plugins."
# Far more than adding up a million floats can be off by.
_MARGIN = 1 + 1e-6


class Rivals:
    """Pods on the nodes `closed`, whose equal replacements all look for another node.

    So do `strangers` more, of which it is known only that each has a `Room`.
    """

    def __init__(
        self, state: ClusterState, infos: Iterable[PodInfo], closed: Mask, strangers: int = 0
    ) -> None:
        self.state, self.infos, self.closed = state, list(infos), closed
        self.strangers, self.count = strangers, strangers + len(self.infos)
        self.closed_count = int(np.count_nonzero(closed))
        self._weights: dict[tuple[str, ...], tuple[Mapping[str, int], float]] = {}

    def weighed(self, resources: tuple[str, ...]) -> tuple[Mapping[str, int], float]:
        """A unit for each resource, and the sum over the pods of each one's largest request.

        Any units would be sound. With the free totals, a plentiful resource hardly counts.
        """
        if resources not in self._weights:
            units, largest = {}, np.zeros(len(self.infos))
            for resource in resources:
                pods, slots = self.state.pods, resource == PODS
                used = pods.per_node if slots else pods.requested(resource)
                free = (self.state.nodes.allocatable(resource) - used)[~self.closed]
                units[resource] = max(int(np.maximum(free, 0).sum(dtype=float)), 1)
                asked = [1 if slots else info.requests.get(resource, 0) for info in self.infos]
                largest = np.maximum(largest, np.array(asked, dtype=float) / units[resource])
            self._weights[resources] = units, float(largest.sum())
        return self._weights[resources]


class Room:
    """Where one pod fits. It holds only as long as the state does not change."""

    def __init__(self, cycle: Cycle, filters: list[Filter], leeway: Leeway, nodes: Mask) -> None:
        self.info = cycle.info
        self._cycle, self.filters = cycle, filters
        # There is one for each workload, so no column of its own is kept.
        self._nodes = np.packbits(nodes)
        self._fewest = int(_totals(leeway, nodes).min())

    @property
    def nodes(self) -> Mask:
        """Those that it fits on, or would in the right domain."""
        return np.unpackbits(self._nodes, count=len(self._cycle.nodes)).view(bool)

    def outlasts(self, rivals: Rivals) -> bool:
        """True only if the pod, as one of `rivals`, gets a node wherever the others go."""
        # Each of the others can spoil one node at most.
        if self._fewest - rivals.closed_count >= rivals.count:
            return True
        cycle = self._cycle
        leeway = _leeway(cycle, self.filters)
        assert leeway
        nodes = self.nodes & ~rivals.closed
        units, weight = rivals.weighed(tuple(leeway.amounts))
        # Whichever resource runs out on a node, the pods that came there weigh at least this much.
        to_spoil: Floats = np.where(nodes, 2 * weight + 1, 0.0)
        for resource, left in leeway.amounts.items():
            to_spoil = np.minimum(to_spoil, (np.maximum(left, 0) + 1) / float(units[resource]))
        # Unless it is in conflict with this pod: then one of any weight does it.
        conflicts = sum(int(cycle.pods.count(c)[rivals.closed].sum()) for c in leeway.conflicts)
        enough = (weight + (conflicts + rivals.strangers) * to_spoil.max()) * _MARGIN
        too_many = _totals(leeway, nodes) >= rivals.count
        return bool((too_many | (_totals(leeway, to_spoil) > enough)).all())


class _Copies(PodBatch):
    """One pod on each of these nodes. Its sums take no time for each copy."""

    def __init__(self, info: PodInfo, nodes: Mask) -> None:
        rows = rows_of(nodes)
        super().__init__([info] * len(rows), rows, len(nodes))
        self._each, self._one = nodes.astype(np.int64), PodBatch([info], [0], 1)
        self.new_terms = self._one.new_terms

    def requested(self, resource: str) -> Ints:
        return self._each * int(self._one.requested(resource)[0])

    def count(self, what: PodSelector | Mark) -> Ints:
        return self._each * int(self._one.count(what)[0])


class Rooms:
    """Asks the engine's filters about pods, on one state that does not change meanwhile."""

    def __init__(self, engine: Engine, state: ClusterState, now: datetime) -> None:
        self._engine, self._filtering = engine, engine.only_filters()
        self._state, self._now = state, now
        self._queued = {key for key, pod in state.waiting.items() if engine.has_profile(pod)}
        self._built_in = {name: _is_built_in(each) for name, each in engine.modelled.items()}
        self._scorable: dict[object, bool] = {}

    def plain_attempt(self, pod: Pod) -> Attempt | None:
        """One without scores. None unless the pod fits, and choosing a node is all that is left."""
        if not self._queued <= {pod.key} or not self._built_in.get(pod.scheduler_name):
            return None
        if any(extender.is_interested(pod) for extender in self._engine.extenders):
            return None
        attempt = self._filtering.attempt(Cycle(self._state, pod, self._now))
        return attempt if attempt.decision.node and _binds_plainly(attempt) else None

    def capacity(self, attempt: Attempt, most: int) -> Ints | None:
        """How many copies of the pod each node takes, up to `most`.

        None if those on one node may bear on another.
        """
        cycle = attempt.cycle
        leeway = _leeway(cycle, _filters_of(attempt))
        if leeway is None or leeway.domains is not None:
            return None
        filtering = Filtering(cycle, attempt.profile, (), self._engine.modelled)
        filtering.run()
        trial: PreFilterData = cycle.data
        nodes, copies = filtering.feasible, cycle.nodes.zeros
        for _ in range(most):
            if not nodes.any():
                break
            copies, trial = copies + nodes, filtering.adding(trial, _Copies(cycle.info, nodes))
            nodes = filtering.check(trial, nodes)[1]
        return copies

    def of(self, pod: Pod) -> Room | None:
        """None if it has no plain attempt, or one of its filters has no `Leeway`."""
        if (attempt := self.plain_attempt(pod)) is None:
            return None
        cycle, decision, filters = attempt.cycle, attempt.decision, _filters_of(attempt)
        if (leeway := _leeway(cycle, filters)) is None or not self._is_scorable(pod):
            return None
        nodes = decision.feasible
        if leeway.domains is not None:
            if decision.unchecked:  # They have skipped the other domains.
                return None
            nodes = cycle.nodes.all
            changing = {f.name for f in filters if _has_domains(cycle, f)}
            for blocker in decision.blockers:
                nodes = nodes if blocker.plugin in changing else nodes & ~blocker.nodes
        return Room(cycle, filters, leeway, nodes)

    def _is_scorable(self, pod: Pod) -> bool:
        """A built-in score fails only for its config, or for a preference that does not parse."""
        rules = pod.spec.affinity and pod.spec.affinity.node_affinity
        key = pod.scheduler_name, rules.preferred if rules else ()
        if not self._scorable.get(key):
            attempt = self._engine.attempt(Cycle(self._state, pod, self._now))
            self._scorable[key] = attempt.decision.picked_by == "score"
        return self._scorable[key]


def has_claims(info: PodInfo) -> bool:
    return ATTACHABLE in info.marks or bool(info.pod.spec.resource_claims)


def _filters_of(attempt: Attempt) -> list[Filter]:
    """The profile's that had something to check. `NotJudged` is none of them, and never changes."""
    return [each for each in attempt.profile.filters if each.name in attempt.decision.filters]


def _is_built_in(profile: Profile) -> bool:
    """Whether all its plugins are. Another could fail or refuse at any extension point."""
    return all(type(each).__module__.startswith(_BUILT_IN) for each in profile.plugins.values())


def _binds_plainly(attempt: Attempt) -> bool:
    """Whether the built-in plugins that act once a node is chosen have nothing to do."""
    profile, cycle = attempt.profile, attempt.cycle
    for plugin in (*profile.reserves, *profile.permits, *profile.pre_binds, *profile.post_binds):
        if plugin.name not in cycle.data:
            return False
        data = cycle.data[plugin.name]
        if data is not None and not (isinstance(plugin, Filter) and plugin.leeway(cycle, data)):
            return False
    return True


def _leeway(cycle: Cycle, filters: list[Filter]) -> Leeway | None:
    """That of all the filters together."""
    whole = Leeway()
    for plugin in filters:
        own = plugin.leeway(cycle, cycle.data.get(plugin.name))
        if own is None or whole.amounts.keys() & own.amounts.keys():
            return None
        if own.domains is not None:
            if whole.domains is not None:
                return None
            whole.domains = own.domains
        whole.amounts = {**whole.amounts, **own.amounts}
        whole.conflicts = [*whole.conflicts, *own.conflicts]
    return whole


def _has_domains(cycle: Cycle, plugin: Filter) -> bool:
    own = plugin.leeway(cycle, cycle.data.get(plugin.name))
    return own is not None and own.domains is not None


def _totals(leeway: Leeway, per_node: Mask | Floats) -> Floats:
    """The sum in each domain, or else the one over all nodes."""
    if (codes := leeway.domains) is None:
        return np.array([per_node.sum()], dtype=float)
    sums: Floats = np.bincount(codes + 1, weights=per_node).astype(float)
    return sums[1:].compress(np.bincount(codes + 1)[1:] > 0)
