"""Victim selection: the fewest and least important pods to evict, on many nodes at once."""

import math
from collections import Counter
from itertools import compress

import msgspec
import numpy as np

from scheduler_core.framework.calling import call_plugin
from scheduler_core.framework.cycle import Cycle, PlacedBatch
from scheduler_core.framework.filtering import Filtering
from scheduler_core.framework.fit_error import count_reasons
from scheduler_core.framework.plugin import VictimRules
from scheduler_core.plugins.default_preemption.pdbs import pdb_violations
from scheduler_core.state.arrays import Floats, Ints, Mask, positions_in_runs, rows_of
from scheduler_core.state.change_tracking import PerNodeCache
from scheduler_core.state.pod_info import PodInfo

NO_VICTIMS = "No preemption victims found for incoming pod"
PROTECTED = "node(s) have victims that a quota or a gang protects"
_NO_SLOTS = np.zeros(0, dtype=np.intp)


class VictimRulesRunner:
    """Applies the profile's VictimRules plugins to DefaultPreemption's victims."""

    def __init__(self, filtering: Filtering) -> None:
        self._cycle = cycle = filtering.cycle
        self.plugins = filtering.victim_rules
        self.reclaiming = any(
            call_plugin("PostFilter", p.name, p.reclaims, cycle) for p in self.plugins
        )

    def possible_victims(self, nodes: Mask) -> Ints:
        """The slots of the pods on these nodes that may be evicted, in no order."""
        cycle, table = self._cycle, self._cycle.pods.table
        slots = table.on(nodes)
        if not self.reclaiming:
            slots = slots[table.priorities[slots] < cycle.info.priority]
        for plugin in self.plugins:
            slots = slots[call_plugin("PostFilter", plugin.name, self._verdicts, plugin, slots)]
        return slots

    def _verdicts(self, plugin: VictimRules, slots: Ints) -> Mask:
        cycle = self._cycle
        pods = cycle.pods.table.at(slots)
        return np.array([bool(plugin.may_evict(cycle, info)) for info in pods], dtype=bool)

    def completed(self, victims: list[PodInfo]) -> tuple[list[PodInfo], bool]:
        """The victims with the pods that must go too, and whether every plugin allows that."""
        everyone = {info.key: info for info in victims}
        while True:
            asked = list(everyone.values())
            answers = [
                call_plugin("PostFilter", plugin.name, plugin.also_evicted, self._cycle, asked)
                for plugin in self.plugins
            ]
            everyone |= {info.key: info for more in answers for info in more or ()}
            if len(everyone) == len(asked):
                return asked, None not in answers


class NodeVictims(msgspec.Struct, frozen=True, gc=False):
    """A candidate node and the pods to evict from it."""

    row: int
    victims: Ints
    """The victims' slots, the most important first."""
    violations: int
    pdbs: tuple[tuple[str, ...], ...]
    """For each victim, the PDBs that its eviction would violate."""
    along: frozenset[str] = frozenset()
    """The victims that go only because another does."""


class VictimSearch:
    def __init__(self, filtering: Filtering) -> None:
        self._filtering = filtering
        self._cycle = filtering.cycle
        self._empty_batch = PlacedBatch(self._cycle.pods, _NO_SLOTS)
        self._evictable = np.zeros(self._cycle.pods.table.size, dtype=bool)
        self.rules = VictimRulesRunner(filtering)
        self.reasons: Counter[str] = Counter()
        """Why the other nodes that were tried would not do."""
        self.needless: list[str] = []
        """Nodes on which the pod fits with no eviction at all: an extender had refused them."""
        self.slot_pdbs: dict[int, tuple[str, ...]] = {}
        """The PDBs that each slot's eviction would violate. Extenders may pick other victims."""

    def promising(self, rows: list[int]) -> list[int]:
        """Those of these nodes on which the pod fits with every possible victim gone."""
        filtering, cycle = self._filtering, self._cycle
        lower = self._empty_batch.of(self.rules.possible_victims(cycle.nodes.mask(rows)))
        tried = lower.size() > 0
        self.reasons[NO_VICTIMS] += len(rows) - int(np.count_nonzero(tried))
        if not tried.any():
            return []
        blockers, fits = filtering.check(filtering.removing(cycle.data, lower), tried)
        self.reasons.update(count_reasons(blockers, tried))
        self._evictable[lower.slots] = True
        return list(compress(rows, fits[rows].tolist()))

    def select_victims(self, rows: list[int]) -> list[NodeVictims]:
        """Removes every possible victim from these nodes, then reprieves all that can stay."""
        if not rows:
            return []
        candidates = self._select_victims(self._cycle.nodes.mask(rows))
        self.needless += [self._cycle.nodes.names[r] for r in sorted(rows) if r not in candidates]
        found = [candidates[row] for row in rows if row in candidates]
        if not self.rules.plugins:
            return found
        allowed = list(filter(None, map(self._trimmed, found)))
        self.reasons[PROTECTED] += len(found) - len(allowed)
        return allowed

    def _select_victims(self, nodes: Mask) -> dict[int, NodeVictims]:
        slots = sorted_pods(self._cycle, nodes)
        pods = self._empty_batch.of(slots[self._evictable[slots]])
        violated = pdb_violations(self._cycle.state, pods.slots, pods.rows)
        # Pods whose eviction would violate a PDB get the first chance to be reprieved.
        queue = np.argsort(2 * pods.rows + ~violated.any, kind="stable")
        places = np.sort(queue[self._reprieve(pods.part(queue))])
        victims, pdbs = pods.part(places), tuple(violated.of(places))
        if self._filtering.extenders:
            over = np.flatnonzero(violated.any)
            self.slot_pdbs.update(zip(pods.slots[over].tolist(), violated.of(over), strict=True))
        sizes = victims.size()
        violations = np.bincount(victims.rows[violated.any[places]], minlength=len(sizes)).tolist()
        ends = np.cumsum(sizes[sizes > 0]).tolist()
        return {
            row: NodeVictims(row, victims.slots[start:end], violations[row], pdbs[start:end])
            for row, start, end in zip(rows_of(sizes > 0), [0, *ends], ends, strict=False)
        }

    def _reprieve(self, queue: PlacedBatch) -> Mask:
        """Puts the pods back in turns, one on each node. Returns those that cannot stay."""
        filtering, firsts = self._filtering, np.flatnonzero(positions_in_runs(queue.rows) == 0)
        lengths = np.diff(firsts, append=len(queue.rows))
        is_victim = np.zeros(len(queue.rows), dtype=bool)
        trial = filtering.removing(self._cycle.data, queue)
        for turn in range(lengths.max()):
            places = firsts[lengths > turn] + turn
            returning = queue.part(places)
            trial = filtering.adding(trial, returning)
            refused = ~filtering.recheck(trial, returning.size() > 0)[returning.rows]
            if refused.any():
                trial = filtering.removing(trial, returning.part(refused))
                is_victim[places[refused]] = True
        return is_victim

    def _trimmed(self, candidate: NodeVictims) -> NodeVictims | None:
        """Drops victims that are needless once the pods evicted along with others are gone."""
        victims = self._cycle.pods.table.at(candidate.victims)
        chosen, completed = victims, self.rules.completed
        everyone, allowed = completed(chosen)
        if len(self._on(candidate.row, everyone)) == len(chosen):
            return candidate if allowed else None
        for victim in victims:
            spared = {info.key for info in completed([victim])[0]}
            rest = [info for info in chosen if info.key not in spared]
            fewer, verdict = completed(rest)
            if 0 < len(fewer) < len(everyone) and self._fits_without(candidate.row, fewer):
                chosen, everyone, allowed = rest, fewer, verdict
        here = self._on(candidate.row, everyone)
        along = _keys(here) - _keys(chosen)
        return self._candidate(candidate.row, here, along) if allowed else None

    def _on(self, row: int, pods: list[PodInfo]) -> list[PodInfo]:
        return [info for info in pods if info.pod.spec.node_name == self._cycle.nodes.names[row]]

    def _fits_without(self, row: int, pods: list[PodInfo]) -> bool:
        filtering, cycle = self._filtering, self._cycle
        gone = filtering.batch([(info, row) for info in self._on(row, pods)])
        _, fits = filtering.check(filtering.removing(cycle.data, gone), cycle.nodes.mask([row]))
        return bool(fits[row])

    def _candidate(self, row: int, victims: list[PodInfo], along: frozenset[str]) -> NodeVictims:
        slots = self._cycle.pods.table.slots_of(victims)
        together = np.zeros_like(slots)
        slots = by_importance(self._cycle, slots, together)
        pdbs = pdb_violations(self._cycle.state, slots, together).of(np.arange(len(slots)))
        self.slot_pdbs.update(zip(slots.tolist(), pdbs, strict=True))
        return NodeVictims(row, slots, sum(map(bool, pdbs)), tuple(pdbs), along)

    def completed(self, candidate: NodeVictims) -> NodeVictims | None:
        """The candidate with the pods that must be evicted along with its victims."""
        if not self.rules.plugins:
            return candidate
        chosen = self._cycle.pods.table.at(candidate.victims)
        victims, allowed = self.rules.completed(chosen)
        if not allowed or len(victims) == len(candidate.victims):
            return candidate if allowed else None
        along = candidate.along | (_keys(victims) - _keys(chosen))
        return self._candidate(candidate.row, victims, along)


def _keys(pods: list[PodInfo]) -> frozenset[str]:
    return frozenset(info.key for info in pods)


def start_times(cycle: Cycle, slots: Ints) -> Floats:
    """The pods' start times. A pod that has not started counts as starting now."""
    starts = cycle.pods.table.starts[slots]
    return np.where(np.isinf(starts), cycle.now.timestamp(), starts)


def by_importance(cycle: Cycle, slots: Ints, groups: Ints) -> Ints:
    """The slots sorted by group, then by priority, age and key, the most important first."""
    table = cycle.pods.table
    columns = (start_times(cycle, slots), -table.priorities[slots], groups)
    order = np.lexsort(columns)
    slots, differs = slots[order], np.arange(len(slots)) == 0
    for column in columns:
        differs[1:] |= np.diff(column[order]) != 0
    runs = np.cumsum(differs)
    tied = np.flatnonzero(np.bincount(runs)[runs] > 1)
    ranks = zip(runs[tied].tolist(), table.keys_at(slots[tied]), slots[tied].tolist(), strict=True)
    slots[tied] = [slot for _, _, slot in sorted(ranks)]
    return slots


def sorted_pods(cycle: Cycle, nodes: Mask) -> Ints:
    """The slots of these nodes' pods, by node and then by importance. Each order is cached."""
    state, table, now = cycle.state, cycle.pods.table, cycle.now.timestamp()
    # An order holds only after a certain time, since pods yet to start must stay the youngest.
    orders: PerNodeCache[tuple[Ints, float]] = state.derive(
        "pods by importance", (), lambda: PerNodeCache((_NO_SLOTS, -math.inf))
    )
    unknown, rows = orders.outdated(state) & nodes, rows_of(nodes)
    unknown[[row for row in rows if now <= orders.values[row][1]]] = True
    if unknown.any():
        slots = table.on(unknown)
        slots = by_importance(cycle, slots, table.rows[slots])
        ends = np.cumsum(cycle.pods.per_node[unknown]).tolist()
        after = _settled_after(cycle, slots).tolist()
        for row, start, end in zip(rows_of(unknown), [0, *ends], ends, strict=False):
            holds_after = after[row] if now > after[row] else math.inf
            # A copy, or each node would keep the whole array alive.
            orders.set(state, row, (slots[start:end].copy(), holds_after))
    return np.concatenate([orders.values[row][0] for row in rows])


def _settled_after(cycle: Cycle, slots: Ints) -> Floats:
    """For each node with a pod that is yet to start, the latest start among its others."""
    table = cycle.pods.table
    rows, starts = table.rows[slots], table.starts[slots]
    unstarted = np.isinf(starts)
    latest = np.full(len(cycle.nodes), -math.inf)
    np.maximum.at(latest, rows[~unstarted], starts[~unstarted])
    return np.where(np.bincount(rows[unstarted], minlength=len(latest)) > 0, latest, -math.inf)
