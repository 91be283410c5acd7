"""Which evictions would break a PodDisruptionBudget."""

from itertools import chain

import numpy as np

from scheduler_core.model.policy import PodDisruptionBudget
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Ints, Mask, positions_in_runs, rows_of, spans
from scheduler_core.state.change_tracking import ChangeTracker
from scheduler_core.state.pod_info import LabelIdentity
from scheduler_core.state.pod_table import PodTable
from scheduler_core.state.selector_index import SelectorIndex

_MAX_IDENTITIES = 200_000


class Overdrafts:
    """The budgets that each of a list of pods would violate, by its place in that list."""

    def __init__(self, count: int, places: Ints, budgets: Ints, ledger: "_Ledger") -> None:
        self._counts = np.bincount(places, minlength=count)
        self._firsts = np.cumsum(self._counts) - self._counts
        self._budgets, self._keys, self._alone = budgets, ledger.keys, ledger.alone
        self.any: Mask = self._counts > 0

    def of(self, places: Ints) -> list[tuple[str, ...]]:
        firsts, counts = self._firsts[places], self._counts[places]
        codes = np.where(counts > 0, np.append(self._budgets, -1)[firsts], -1)
        found = list(map(self._alone.__getitem__, codes.tolist()))
        for at in rows_of(counts > 1):
            several = self._budgets[firsts[at] : firsts[at] + counts[at]].tolist()
            found[at] = tuple([self._keys[code] for code in several])
        return found


class Budgets:
    def __init__(self, state: ClusterState) -> None:
        self._table = state.pods.table
        self._ledger = state.derive(_Ledger, (), lambda: _Ledger(state))
        self._ledger.catch_up(state)

    def spend(self, slots: Ints, trials: Ints) -> Overdrafts:
        """Spend each budget on the pods in the order given, afresh in each trial."""
        ledger = self._ledger
        if not (ledger.keys and len(slots)):
            return Overdrafts(len(slots), slots[:0], slots[:0], ledger)
        places, budgets = self._covering(slots)
        # The API server has already taken a disrupted pod off the allowance.
        if ledger.disrupted:
            asked = np.flatnonzero(np.isin(budgets, list(ledger.disrupted)))
            pairs = zip(self._table.at(slots[places[asked]]), budgets[asked].tolist(), strict=True)
            paid = asked[[info.pod.name in ledger.disrupted[code] for info, code in pairs]]
            places, budgets = np.delete(places, paid), np.delete(budgets, paid)
        accounts = trials[places] * len(ledger.keys) + budgets
        order = np.argsort(accounts, kind="stable")
        spent_before = np.empty_like(order)
        spent_before[order] = positions_in_runs(accounts[order])
        over = spent_before >= ledger.allowed[budgets]
        return Overdrafts(len(slots), places[over], budgets[over], ledger)

    def _covering(self, slots: Ints) -> tuple[Ints, Ints]:
        """Pairs of a place in `slots` and a budget, in order."""
        identities, which = np.unique(self._table.identities[slots], return_inverse=True)
        samples = np.empty_like(identities)
        samples[which] = slots
        covering = self._ledger.covering(identities.tolist(), samples, self._table)
        sizes = np.fromiter(map(len, covering), np.intp)
        codes = np.fromiter(chain.from_iterable(covering), np.intp)
        starts, counts = (np.cumsum(sizes) - sizes)[which], sizes[which]
        return np.repeat(np.arange(len(slots)), counts), codes[spans(starts, counts)]


class _Ledger:
    """The budgets, numbered. Their statuses change with every eviction, their selectors seldom."""

    def __init__(self, state: ClusterState) -> None:
        self._follower = ChangeTracker(PodDisruptionBudget, state)
        self._start_over(state)

    def catch_up(self, state: ClusterState) -> None:
        for key, old, new in self._follower.changes(state):
            if not (old and new and old.spec.selector == new.spec.selector):
                self._start_over(state)
                return
            self._note_status(self._code_of[key], new)

    def covering(
        self, identities: list[int], slots: Ints, table: PodTable
    ) -> list[tuple[int, ...]]:
        """The budgets for each Identity, given by its `id` and the slot of a pod that has it."""
        known = self._covering
        if len(known) >= _MAX_IDENTITIES:
            known.clear()
            self._kept.clear()
        for info in table.at(slots[[each not in known for each in identities]]):
            self._kept.append(identity := info.identity)
            index = self._indexes.get(identity.namespace) if identity.labels else None
            known[id(identity)] = tuple(sorted(index.matching(identity.labels))) if index else ()
        return list(map(known.__getitem__, identities))

    def _start_over(self, state: ClusterState) -> None:
        budgets = state.objects.of(PodDisruptionBudget)
        self.keys = sorted(budgets)
        self.alone: list[tuple[str, ...]] = [*((key,) for key in self.keys), ()]
        """Each key in a tuple of its own, which its victims share, and last an empty one."""
        self.allowed = np.zeros(len(budgets), dtype=np.int64)
        self.disrupted: dict[int, frozenset[str]] = {}
        self._code_of = {key: code for code, key in enumerate(self.keys)}
        self._covering: dict[int, tuple[int, ...]] = {}
        self._kept: list[LabelIdentity] = []
        """So that their ids stay theirs."""
        self._indexes: dict[str, SelectorIndex[int]] = {}
        for code, budget in enumerate(map(budgets.__getitem__, self.keys)):
            self._note_status(code, budget)
            if budget.spec.selector and (selector := budget.spec.selector.compiled()):
                if (namespace := budget.namespace) not in self._indexes:
                    self._indexes[namespace] = SelectorIndex()
                self._indexes[namespace].add(code, selector)

    def _note_status(self, code: int, budget: PodDisruptionBudget) -> None:
        self.allowed[code] = budget.status.disruptions_allowed
        self.disrupted.pop(code, None)
        if budget.status.disrupted_pods:
            self.disrupted[code] = frozenset(budget.status.disrupted_pods)
