"""Searches for edits after which an autoscaler launches a node, each aimed at one pool."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice

from scheduler_core.analysis.fixes import rules
from scheduler_core.analysis.fixes.edit import Edit, Edits, in_order
from scheduler_core.analysis.fixes.launch_trials import MAX_WORK, LaunchTrial, LaunchTrials
from scheduler_core.analysis.fixes.pool_edits import (
    level_for,
    raising_limit,
    raising_maximum,
    widening,
)
from scheduler_core.analysis.fixes.remedies import tolerating
from scheduler_core.analysis.fixes.requests import RequestLowering
from scheduler_core.analysis.fixes.source import PodSource
from scheduler_core.analysis.fixes.typos import Typo
from scheduler_core.analysis.pod_forecast import nearest_first
from scheduler_core.controllers.autoscalers.cluster_autoscaler.groups import node_groups
from scheduler_core.controllers.autoscalers.common.known_types import OF_THE_TYPE
from scheduler_core.controllers.autoscalers.common.plan import Obstacle
from scheduler_core.controllers.autoscalers.common.requirements import Allowed
from scheduler_core.controllers.autoscalers.karpenter.pools import nodes_of
from scheduler_core.model.karpenter import CAPACITY_TYPE, NodePool
from scheduler_core.model.meta import ObjectMeta
from scheduler_core.model.node import ARCHITECTURE, INSTANCE_TYPE, ZONE, Node, Taint, is_tolerated
from scheduler_core.model.pod_spec import hard_constraints, pod_terms
from scheduler_core.model.quantity import CPU, MEMORY, PODS
from scheduler_core.state import ClusterState

LIMITS = ("limit", "maximum")

_MAX_CHANGES = 2
"""Besides limits."""
_MAX_POOLS = 6
_ENOUGH, _ENOUGH_FOR_A_POOL = 4, 3
_ORDERS = 3
_OF_THE_OFFER = (INSTANCE_TYPE, ARCHITECTURE, CAPACITY_TYPE, ZONE)


class LaunchSearch:
    def __init__(
        self, trials: LaunchTrials, source: PodSource, state: ClusterState, typos: list[Typo]
    ) -> None:
        self._trials, self._source, self._state = trials, source, state
        self._corrections = [typo.correction for typo in typos]
        self._groups = {group.name: group for group in node_groups(state)}
        self._widened: dict[Edit, tuple[NodePool, int]] = {}
        self.unproven: dict[Edits, str] = {}
        """Changes to a pool after which the answer turns on something unknown, with that."""
        self.exhaustive = True

    def run(self, first: Edits) -> list[Edits]:
        """Sets of edits that work, and of which none can be dropped."""
        if (start := self._trials.of(first)) is None:
            return []
        if start.has_place:
            return [first] if first and start.is_on_new_node else []
        found: dict[Edits, None] = {}
        for pool in list(dict.fromkeys(o.pool for o in nearest_first(start.obstacles)))[
            :_MAX_POOLS
        ]:
            if len(found) < (1 if self._trials.crowded else _ENOUGH):
                found |= dict.fromkeys(islice(self._for_pool(pool, first), _ENOUGH_FOR_A_POOL))
        return list(found)

    def _for_pool(self, pool: str, first: Edits) -> Iterator[Edits]:
        queue, found = deque([first]), list[Edits]()
        while queue:
            edits = queue.popleft()
            if any(_keys(each) <= _keys(edits) for each in found):
                continue
            if self._trials.work > MAX_WORK:
                self.exhaustive = False
                return
            if (trial := self._trials.of(edits)) is None:
                continue
            trial = self._worst(edits, trial) if trial.has_place else trial
            limits = self._limits(pool, trial) - edits
            if trial.has_place and not limits:
                for done in self._finished(edits, first, trial):
                    found.append(done)
                    yield done
                continue
            if limits:
                queue.appendleft(edits | limits)
            elif trial.answer.outcome == "not judged" and edits != first:
                self.unproven.setdefault(edits, trial.answer.why)
            if (
                not trial.has_place
                and sum(e.kind not in LIMITS for e in edits - first) < _MAX_CHANGES
            ):
                obstacle = next((each for each in trial.obstacles if each.pool == pool), None)
                more = self._remedies(obstacle) if obstacle else ()
                queue += (edits | {edit} for edit in more if _goes_with(edit, edits))

    def _worst(self, edits: Edits, plain: LaunchTrial) -> LaunchTrial:
        others = filter(None, (self._trials.of(edits, order) for order in range(1, _ORDERS)))
        return min([plain, *others], key=lambda each: (each.has_place, each.served, each.rivals))

    def _limits(self, name: str, trial: LaunchTrial) -> Edits:
        """All of the pool's, if one may be in the way. The needless ones are dropped later."""
        # Without a list of types, a limit that rules out the known ones leaves the answer unknown.
        for each in trial.obstacles:
            if each.pool == name and each.kind in ("limit", "unknown"):
                if each.autoscaler == "Karpenter":
                    pool = self._state.objects.of(NodePool)[name]
                    return frozenset(raising_limit(pool, key) for key in pool.spec.limits)
                if each.kind == "limit" and name in self._groups:
                    return frozenset([raising_maximum(self._groups[name], self._state)])
        return frozenset()

    def _remedies(self, obstacle: Obstacle) -> Iterator[Edit]:
        spec, key, kind = self._source.spec, obstacle.key, obstacle.kind
        karpenter = obstacle.autoscaler == "Karpenter"
        pool = self._state.objects.get(NodePool, obstacle.pool) if karpenter else None
        if pool and kind in ("requirement", "volume", "topology", "size"):
            yield from self._widenings(pool, obstacle)
        if kind == "taint":
            yield from (e for e in self._corrections if e.kind == "toleration")
            for taint in self._taints(pool, obstacle):
                yield from tolerating(taint)
        elif kind == "requirement":
            yield from (e for e in self._corrections if e.kind in ("nodeSelector", "nodeAffinity"))
            blank = Node(ObjectMeta())
            yield from (e for e in rules.for_node_selector(spec, blank) if key in ("", e.target))
            yield from rules.for_node_affinity(spec, blank)
        elif kind in ("size", "unknown"):
            yield from (e for e in self._corrections if e.kind == "request")
            for resource in (key,) if key and kind == "size" else (CPU, MEMORY):
                if resource != PODS:
                    yield from RequestLowering(self._source, self._state, resource).to_fit(0)
        elif kind == "topology":
            for rule in (each for each in hard_constraints(spec) if each.topology_key == key):
                yield from rules.for_spread(spec, rule, skewed=True)
            for anti in (False, True):
                terms = zip(pod_terms(spec, anti), rules.for_pod_affinity(spec, anti), strict=True)
                yield from (edit for term, edit in terms if term.topology_key == key)

    def _taints(self, pool: NodePool | None, obstacle: Obstacle) -> list[Taint]:
        """Those of a node group are on its nodes."""
        taints = pool.spec.template.spec.taints if pool else ()
        if pool is None and (group := self._groups.get(obstacle.pool)):
            nodes = self._state.objects.of(Node)
            taints = tuple(taint for name in group.nodes for taint in nodes[name].spec.taints)
        own = self._source.pod.spec.tolerations
        return [t for t in taints if t.key == obstacle.key and not is_tolerated(t, own)][:1]

    def _widenings(self, pool: NodePool, obstacle: Obstacle) -> Iterator[Edit]:
        """As wide as might help. `_narrowed` then keeps only the values that are launched."""
        any_type = obstacle.kind == "size" or (obstacle.kind == "requirement" and not obstacle.key)
        for index, rule in enumerate(pool.spec.template.spec.requirements):
            of_type = rule.key in _OF_THE_OFFER or OF_THE_TYPE.match(rule.key)
            meant = of_type if any_type else rule.key == obstacle.key
            lacking = [v for v in obstacle.values if not Allowed.by(rule).accepts(v)]
            if meant and rule.operator != "Exists" and (lacking or not obstacle.values):
                edit = widening(pool, index, lacking or None)
                self._widened[edit] = pool, index
                yield edit

    def _finished(self, edits: Edits, first: Edits, trial: LaunchTrial) -> Iterator[Edits]:
        """Nothing if today's nodes will do: the search among those finds such fixes."""
        if not self._works(edits, trial.served, _ORDERS):
            return
        for edit in reversed(in_order(edits - first)):
            if self._works(edits - {edit}, trial.served, _ORDERS):
                edits -= {edit}
        # A limit comes last, since what it takes depends on the rest.
        for edit in sorted(in_order(edits), key=lambda each: each.kind in LIMITS):
            milder = self._narrowed(edits, edit) if edit in self._widened else edit
            edits = (
                self._mildest(edits - {edit}, milder, trial.served) if milder else edits - {edit}
            )
        last = self._trials.of(edits)
        if last and last.is_on_new_node and self._works(edits, trial.served, _ORDERS):
            yield edits

    def _narrowed(self, edits: Edits, edit: Edit) -> Edit | None:
        (pool, index), trial = self._widened[edit], self._trials.of(edits)
        rule = pool.spec.template.spec.requirements[index]
        launches = [each for each in trial.launches if each.pool == pool.name] if trial else []
        values = {each.new.node.metadata.labels.get(rule.key, "") for each in launches} - {""}
        lacking = [value for value in values if not Allowed.by(rule).accepts(value)]
        own = nodes_of(self._state, pool.name)
        had = {kind for node in own if (kind := node.metadata.labels.get(ARCHITECTURE))}
        kinds = {each.new.node.metadata.labels.get(ARCHITECTURE, "") for each in launches}
        # A type of another architecture brings that into a pool that has no rule against it.
        free = all(each.key != ARCHITECTURE for each in pool.spec.template.spec.requirements)
        new = [kind for kind in kinds if free and kind not in (had or {"amd64"})]
        return widening(pool, index, lacking, new) if lacking else None

    def _mildest(self, others: Edits, edit: Edit, served: int) -> Edits:
        if edit.levels is None:
            return others | {edit}
        (top, at), lowest = edit.levels, 0
        if (
            self._trials.crowded
            and edit.kind in LIMITS
            and (trial := self._trials.of(others | {edit}))
        ):
            lowest = min(level_for(edit, trial.all_launches, self._state), top)
        # The other orders seldom ask for more, so they start from what the plain one needs.
        for orders in (1, _ORDERS):

            def works(level: int, orders: int = orders) -> bool:
                return self._works(others | {at(level)}, served, orders)

            lowest = _lowest(works, lowest, top, near=edit.kind in LIMITS or orders > 1)
        return others | {at(lowest)}

    def _works(self, edits: Edits, served: int, orders: int) -> bool:
        """A fix may not take the nodes of other Pending pods."""
        for order in range(orders):
            trial, before = self._trials.of(edits, order), self._trials.of(frozenset(), order)
            if not (trial and trial.has_place and trial.served >= served):
                return False
            if before and trial.rivals < before.rivals:
                return False
        return True


def _lowest(works: Callable[[int], bool], low: int, top: int, *, near: bool) -> int:
    """The first level from `low` on that works, as `top` does. If `near`, it is seldom far."""
    high, step = low, 1
    while high < top and not works(high):
        low, high, step = high + 1, min(high + step, top) if near else top, step * 2
    return bisect_left(range(high), True, lo=min(low, high), key=works)


def _goes_with(edit: Edit, edits: Edits) -> bool:
    """A pool that is set aside by a taint is not rebuilt for a pod from outside."""
    kinds = {each.kind for each in (edit, *edits) if not each.corrects_typo}
    return edit.key not in _keys(edits) and not {"toleration", "requirement"} <= kinds


def _keys(edits: Edits) -> set[object]:
    return {edit.key for edit in edits}
