"""A best-first search for sets of edits, each aimed at the blockers of one node."""

import heapq
from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import count, zip_longest
from typing import NamedTuple

import numpy as np

from scheduler_core.analysis.fixes.edit import Edit, Edits, cost_of, in_order
from scheduler_core.analysis.fixes.remedies import Remedies
from scheduler_core.analysis.fixes.trials import MAX_WORK, FixTrials, Trial
from scheduler_core.model.pod import PodSpec
from scheduler_core.model.pod_spec import node_terms
from scheduler_core.model.selectors import Requirement, equalities
from scheduler_core.plugins.common.device_counts import room_of
from scheduler_core.state.pod_info import PodInfo

USUAL_CHANGES = 2
MAX_CHANGES = 4
"""More than the usual number are tried only while nothing has been found."""
_WORK_FOR_NEW_NODES = 1_500_000

_MAX_TARGET_NODES = 48
_POOLS, _ZONES = 4, 4
_ENOUGH, _ENOUGH_WITH_NODES = 7, 2
_PREEMPTION_COST, _VICTIM_COST = 3, 0.2


class _QueueEntry(NamedTuple):
    """A set of edits to try for one node. The fields' order is the search's order."""

    size: int
    """The fewest edits that a fix reached from here can have."""
    cost: float
    serial: int
    edits: Edits
    node: str
    """Empty for the node that the edits add."""


class FixSearch:
    def __init__(
        self,
        trials: FixTrials,
        remedies: Remedies,
        first: Edits,
        is_harmful: Callable[[Edits], bool],
        on_best: Callable[[Edits], None],
    ) -> None:
        """`first` are the edits without which no scheduler looks at the pod."""
        self._trials, self._remedies, self._first = trials, remedies, first
        self._is_harmful, self._on_best = is_harmful, on_best
        self._queue: list[_QueueEntry] = []
        self._serials = count()
        self._seen: set[tuple[Edits, str]] = set()
        self._minimized: set[Edits] = set()
        self._best: dict[frozenset[object], Edits] = {}
        self.exhaustive = True

    def run(self, pools: list[list[Edit]]) -> list[Edits]:
        """Sets of edits that work, and of which none can be dropped. The mildest come first."""
        start = self._trials.of(self._first)
        if start is None:
            return []
        if self._trials.has_place(self._first):
            return [] if self._is_harmful(self._first) else [self._first]
        for row in _target_nodes(start):
            self._branch(self._first, start, row)
        self._explore(_ENOUGH, MAX_WORK - _WORK_FOR_NEW_NODES)
        # New nodes are slow to try in a large cluster, and must not starve the other fixes.
        self._queue = []
        for zones in pools[:_POOLS]:
            for edit in zones[:_ZONES]:
                self._push(len(self._first) + 1, self._first | {edit}, "")
        self._explore(len(self._best) + _ENOUGH_WITH_NODES, self._trials.work + _WORK_FOR_NEW_NODES)
        return sorted(self._best.values(), key=self._final_rank)

    def _explore(self, enough: int, max_work: int) -> None:
        while self._queue and len(self._best) < enough:
            entry = heapq.heappop(self._queue)
            if entry.size - len(self._first) > USUAL_CHANGES and self._best:
                break
            if self._trials.work > max_work:
                self.exhaustive = False
                break
            self._expand(entry)

    def _expand(self, entry: _QueueEntry) -> None:
        edits, trials = entry.edits, self._trials
        best = self._best.get(_edit_keys(edits))
        if best and (_adds_node(edits) or cost_of(best) <= cost_of(edits)) and trials.fits(best):
            return
        trial = trials.of(edits)
        if trial is None:
            return
        row = trial.state.nodes.row[entry.node or trials.added_node(edits)]
        # Preemption is slow to try, so it waits until the node has no other edit left.
        if trial.fits or (entry.size == len(edits) and trials.has_place(edits)):
            self._keep(edits)
            return
        if not self._branch(edits, trial, row) and trials.has_place(edits):
            self._keep(edits)

    def _branch(self, edits: Edits, trial: Trial, row: int) -> bool:
        """Queues the remedies of the node's blocker that has the fewest. False if none."""
        used = {edit.key for edit in edits}
        may_preempt = trial.state.pods.any_below(trial.pod.priority)
        choices = []
        for blocker in (blocker for blocker in trial.decision.blockers if blocker.nodes[row]):
            remedies = self._remedies.of(blocker, trial.state, row)
            if choice := [edit for edit in remedies if edit.key not in used]:
                choices.append(choice)
            elif blocker.cause.unresolvable or not may_preempt:
                return False
        if any(edit.kind == "priority" for edit in edits):
            # Preemption may yet clear some of them, so none is known to be in the way.
            choices = [[edit for choice in choices for edit in choice]]
        most, went_on = USUAL_CHANGES if _adds_node(edits) else MAX_CHANGES, False
        for edit in min(choices, key=len, default=[]):
            size = len(edits) + 1 + _min_further_edits([c for c in choices if edit not in c])
            if size - len(self._first) <= most:
                self._push(size, edits | {edit}, trial.decision.nodes[row])
                went_on = True
        return went_on

    def _push(self, size: int, edits: Edits, node: str) -> None:
        if (edits, node) not in self._seen:
            self._seen.add((edits, node))
            entry = _QueueEntry(size, cost_of(edits), next(self._serials), edits, node)
            heapq.heappush(self._queue, entry)

    def _keep(self, edits: Edits) -> None:
        edits = self._minimal(edits)
        best = self._best.get(_edit_keys(edits))
        if edits in self._minimized or (best and self._rank(best) <= self._rank(edits)):
            return
        self._minimized.add(edits)
        for edit in in_order(edits):
            edits = self._mildest(edits, edit)
        edits = self._minimal(edits)
        if any(edit.kind == "priority" for edit in edits) and self._trials.evicts_a_sibling(edits):
            return
        if self._is_harmful(edits):
            return
        best = self._best.get(_edit_keys(edits), edits)
        self._best[_edit_keys(edits)] = min(best, edits, key=self._rank)
        self._on_best(min(self._best.values(), key=self._rank))

    def _minimal(self, edits: Edits) -> Edits:
        for edit in reversed(in_order(edits - self._first)):
            if self._trials.has_place(edits - {edit}):
                return self._minimal(edits - {edit})
        return edits

    def _mildest(self, edits: Edits, edit: Edit) -> Edits:
        """The edit's lowest level that works. It preempts only if the top level does too."""
        if edit.levels is None:
            return edits
        works = self._trials.fits if self._trials.fits(edits) else self._trials.has_place
        others, (top, at) = edits - {edit}, edit.levels
        lowest = bisect_left(range(top), True, key=lambda level: works(others | {at(level)}))
        return others | {at(lowest)}

    def _rank(self, edits: Edits, victims: int = 0) -> tuple[bool, float, list[str]]:
        cost = cost_of(edits) + _PREEMPTION_COST * (not self._trials.fits(edits))
        typo = any(edit.corrects_typo for edit in edits)
        return not typo, cost + _VICTIM_COST * victims, [edit.title for edit in in_order(edits)]

    def _final_rank(self, edits: Edits) -> tuple[bool, float, list[str]]:
        """Also counts victims. That takes a full preemption, so only the results are ranked so."""
        return self._rank(edits, len(self._trials.victims(edits)))


def _adds_node(edits: Edits) -> bool:
    return any(edit.new_node for edit in edits)


def _edit_keys(edits: Edits) -> frozenset[object]:
    """Of fixes that change the same targets, only the mildest is shown."""
    return frozenset((edit.key, edit.corrects_typo) for edit in edits)


def _min_further_edits(choices: list[list[Edit]]) -> int:
    """A lower bound: the number of blockers that share no remedy."""
    taken: set[object] = set()
    apart = 0
    for choice in sorted(choices, key=len):
        keys = {edit.key for edit in choice}
        if taken.isdisjoint(keys):
            apart += 1
            taken |= keys
    return apart


def _target_nodes(trial: Trial) -> list[int]:
    """A node from each group with the same blockers, then a second one from each, and so on.

    The groups with the fewest blockers come first, and in a group the nodes with the most room.
    """
    state, pod, decision = trial
    nodes = state.nodes
    if not decision.blockers:
        return []
    blockers = np.array([blocker.nodes for blocker in decision.blockers])
    unmet = np.array([nodes.none, *(~nodes.labels.matching((r,)) for r in _wanted(pod.spec))])
    room = np.ones(len(nodes))
    for resource, need in PodInfo(pod, state.version).requests.items():
        free = room_of(state, resource).free
        room = np.minimum(room, free / need) if need else room
    signatures = np.packbits(np.vstack([blockers, unmet]), axis=0).T
    groups: dict[bytes, list[int]] = {}
    for row in np.lexsort((-room, unmet.sum(axis=0), blockers.sum(axis=0))).tolist():
        groups.setdefault(signatures[row].tobytes(), []).append(row)
    turns = zip_longest(*(rows[:_MAX_TARGET_NODES] for rows in groups.values()))
    return [row for turn in turns for row in turn if row is not None][:_MAX_TARGET_NODES]


def _wanted(spec: PodSpec) -> Iterator[Requirement]:
    yield from equalities(spec.node_selector)
    for term in node_terms(spec):
        yield from (rule for rule in term.match_expressions if not rule.parse_error)
