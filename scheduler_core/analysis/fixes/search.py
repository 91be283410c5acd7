"""A best-first search for sets of edits, each aimed at the blockers of one node."""

import heapq
from collections.abc import Callable, Iterator
from itertools import count, zip_longest
from typing import NamedTuple

import numpy as np

from scheduler_core.analysis.fixes import rules
from scheduler_core.analysis.fixes.edit import Edit, Edits, cost_of, in_order
from scheduler_core.analysis.fixes.remedies import Remedies
from scheduler_core.analysis.fixes.trials import Trial, Trials
from scheduler_core.model.pod import PodSpec
from scheduler_core.model.selectors import Requirement, equalities
from scheduler_core.state.pod_info import PodInfo

USUAL_CHANGES = 2
MAX_CHANGES = 4
"""More than the usual number are tried only while nothing has been found."""
ALLOWANCE = 6_000_000
"""Of work, as Trials counts it."""
_FOR_NODES = 1_500_000

_TARGETS = 48
_POOLS, _ZONES = 4, 4
_ENOUGH, _ENOUGH_WITH_NODES = 7, 2
_PREEMPTION_COST, _VICTIM_COST = 3, 0.2


class _Step(NamedTuple):
    """Edits to try on the way to a node, in the order in which they are tried."""

    size: int
    """The fewest changes that the way can end with."""
    cost: float
    serial: int
    edits: Edits
    node: str
    """Empty for the one that the edits add."""


class Search:
    def __init__(
        self, trials: Trials, remedies: Remedies, first: Edits, is_harmful: Callable[[Edits], bool]
    ) -> None:
        """`first` are the edits without which no scheduler looks at the pod."""
        self._trials, self._remedies, self._first = trials, remedies, first
        self._is_harmful = is_harmful
        self._steps: list[_Step] = []
        self._serials = count()
        self._seen: set[tuple[Edits, str]] = set()
        self._polished: set[Edits] = set()
        self._best: dict[frozenset[object], Edits] = {}
        self.exhaustive = True

    def run(self, pools: list[list[Edit]]) -> list[Edits]:
        """Sets of edits that work, and of which none can be dropped. The mildest come first."""
        start = self._trials.of(self._first)
        if start is None:
            return []
        if self._trials.has_place(self._first):
            return [] if self._is_harmful(self._first) else [self._first]
        for row in _targets(start):
            self._branch(self._first, start, row)
        self._explore(_ENOUGH, ALLOWANCE - _FOR_NODES)
        # New nodes are dear to try in a large cluster, and must not starve the other fixes.
        self._steps = []
        for zones in pools[:_POOLS]:
            for edit in zones[:_ZONES]:
                self._push(len(self._first) + 1, self._first | {edit}, "")
        self._explore(len(self._best) + _ENOUGH_WITH_NODES, self._trials.work + _FOR_NODES)
        return sorted(self._best.values(), key=self._final_rank)

    def _explore(self, enough: int, allowance: int) -> None:
        while self._steps and len(self._best) < enough:
            step = heapq.heappop(self._steps)
            if step.size - len(self._first) > USUAL_CHANGES and self._best:
                break
            if self._trials.work > allowance:
                self.exhaustive = False
                break
            self._take(step)

    def _take(self, step: _Step) -> None:
        edits, trials = step.edits, self._trials
        rival = self._best.get(_knobs(edits))
        if rival and (_adds_node(edits) or cost_of(rival) <= cost_of(edits)) and trials.fits(rival):
            return
        trial = trials.of(edits)
        if trial is None:
            return
        row = trial.state.nodes.row[step.node or trials.added_node(edits)]
        # Preemption is dear to try, so it waits until the node has no other edit in store.
        if trial.fits or (step.size == len(edits) and trials.has_place(edits)):
            self._keep(edits)
            return
        if not self._branch(edits, trial, row) and trials.has_place(edits):
            self._keep(edits)

    def _branch(self, edits: Edits, trial: Trial, row: int) -> bool:
        """Go on with each remedy for the node's blocker that has the fewest, if there is one."""
        turned = {edit.key for edit in edits}
        may_preempt = trial.state.pods.any_below(trial.pod.priority)
        choices = []
        for blocker in (blocker for blocker in trial.decision.blockers if blocker.nodes[row]):
            remedies = self._remedies.of(blocker, trial.state, row)
            if choice := [edit for edit in remedies if edit.key not in turned]:
                choices.append(choice)
            elif blocker.cause.unresolvable or not may_preempt:
                return False
        if any(edit.kind == "priority" for edit in edits):
            # Preemption may yet clear some of them, so none is known to be in the way.
            choices = [[edit for choice in choices for edit in choice]]
        most, went_on = USUAL_CHANGES if _adds_node(edits) else MAX_CHANGES, False
        for edit in min(choices, key=len, default=[]):
            size = len(edits) + 1 + _apart([c for c in choices if edit not in c])
            if size - len(self._first) <= most:
                self._push(size, edits | {edit}, trial.decision.nodes[row])
                went_on = True
        return went_on

    def _push(self, size: int, edits: Edits, node: str) -> None:
        if (edits, node) not in self._seen:
            self._seen.add((edits, node))
            step = _Step(size, cost_of(edits), next(self._serials), edits, node)
            heapq.heappush(self._steps, step)

    def _keep(self, edits: Edits) -> None:
        edits = self._minimal(edits)
        rival = self._best.get(_knobs(edits))
        if edits in self._polished or (rival and self._rank(rival) <= self._rank(edits)):
            return
        self._polished.add(edits)
        for edit in in_order(edits):
            edits = self._mildest(edits, edit)
        edits = self._minimal(edits)
        if any(edit.kind == "priority" for edit in edits) and self._trials.evicts_a_sibling(edits):
            return
        if self._is_harmful(edits):
            return
        rival = self._best.get(_knobs(edits), edits)
        self._best[_knobs(edits)] = min(rival, edits, key=self._rank)

    def _minimal(self, edits: Edits) -> Edits:
        for edit in reversed(in_order(edits - self._first)):
            if self._trials.has_place(edits - {edit}):
                return self._minimal(edits - {edit})
        return edits

    def _mildest(self, edits: Edits, edit: Edit) -> Edits:
        """The lowest rung of its ladder that works, and that evicts nobody if the top does not."""
        if edit.ladder is None:
            return edits
        works = self._trials.fits if self._trials.fits(edits) else self._trials.has_place
        others, (high, rung), low = edits - {edit}, edit.ladder, 0
        while low < high:
            middle = (low + high) // 2
            if works(others | {rung(middle)}):
                high = middle
            else:
                low = middle + 1
        return others | {rung(high)}

    def _rank(self, edits: Edits, victims: int = 0) -> tuple[bool, float, list[str]]:
        cost = cost_of(edits) + _PREEMPTION_COST * (not self._trials.fits(edits))
        slip = any(edit.corrects_slip for edit in edits)
        return not slip, cost + _VICTIM_COST * victims, [edit.title for edit in in_order(edits)]

    def _final_rank(self, edits: Edits) -> tuple[bool, float, list[str]]:
        """Counting the victims takes a whole preemption, which only the finalists are worth."""
        return self._rank(edits, len(self._trials.victims(edits)))


def _adds_node(edits: Edits) -> bool:
    return any(edit.new_node for edit in edits)


def _knobs(edits: Edits) -> frozenset[object]:
    """Fixes that turn the same knobs are rivals, and only the mildest is worth showing."""
    return frozenset((edit.key, edit.corrects_slip) for edit in edits)


def _apart(choices: list[list[Edit]]) -> int:
    """How many blockers share no remedy: at least so many edits are still to come."""
    taken: set[object] = set()
    apart = 0
    for choice in sorted(choices, key=len):
        keys = {edit.key for edit in choice}
        if taken.isdisjoint(keys):
            apart += 1
            taken |= keys
    return apart


def _targets(trial: Trial) -> list[int]:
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
    for resource, need in PodInfo(pod).requests.items():
        free = nodes.allocatable(resource) - state.pods.requested(resource)
        room = np.minimum(room, free / need) if need else room
    signatures = np.packbits(np.vstack([blockers, unmet]), axis=0).T
    groups: dict[bytes, list[int]] = {}
    for row in np.lexsort((-room, unmet.sum(axis=0), blockers.sum(axis=0))).tolist():
        groups.setdefault(signatures[row].tobytes(), []).append(row)
    turns = zip_longest(*(rows[:_TARGETS] for rows in groups.values()))
    return [row for turn in turns for row in turn if row is not None][:_TARGETS]


def _wanted(spec: PodSpec) -> Iterator[Requirement]:
    yield from equalities(spec.node_selector)
    for term in rules.node_terms(spec):
        yield from (rule for rule in term.match_expressions if not rule.parse_error)
