"""Which evictions would break a PodDisruptionBudget."""

from itertools import chain

import numpy as np

from scheduler_core.model.policy import PodDisruptionBudget
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Ints, Mask, places_in_runs, spans
from scheduler_core.state.following import Follower
from scheduler_core.state.pod_info import Identity, PodInfo
from scheduler_core.state.selector_index import SelectorIndex

_MAX_IDENTITIES = 200_000


class Overdrafts:
    """The budgets that each of a list of pods would violate, by its place in that list."""

    def __init__(self, count: int, places: Ints, budgets: Ints, keys: list[str]) -> None:
        self.any: Mask = np.zeros(count, dtype=bool)
        self.any[places] = True
        self._places, self._budgets, self._keys = places, budgets, keys

    def of(self, places: Ints) -> list[tuple[str, ...]]:
        first, last = (np.searchsorted(self._places, places, side) for side in ("left", "right"))
        keys = [self._keys[code] for code in self._budgets[spans(first, last - first)].tolist()]
        ends = np.cumsum(last - first).tolist()
        return [tuple(keys[start:end]) for start, end in zip([0, *ends], ends, strict=False)]


class Budgets:
    def __init__(self, state: ClusterState) -> None:
        self._table = state.pods.table
        self._ledger = state.derive(_Ledger, (), lambda: _Ledger(state))
        self._ledger.catch_up(state)

    def violated_by(self, victims: list[PodInfo]) -> dict[str, tuple[str, ...]]:
        """Spend each budget on the pods in the order given. Maps those who overdraw to which."""
        slots = np.array([self._table.slot_of[victim.key] for victim in victims], dtype=np.intp)
        broken = self.spend(slots, np.zeros_like(slots)).of(np.arange(len(slots)))
        return {victim.key: keys for victim, keys in zip(victims, broken, strict=True) if keys}

    def spend(self, slots: Ints, trials: Ints) -> Overdrafts:
        """Spend each budget on the pods in the order given, afresh in each trial."""
        ledger = self._ledger
        if not (ledger.keys and len(slots)):
            return Overdrafts(len(slots), slots[:0], slots[:0], [])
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
        spent_before[order] = places_in_runs(accounts[order])
        over = spent_before >= ledger.allowed[budgets]
        return Overdrafts(len(slots), places[over], budgets[over], ledger.keys)

    def _covering(self, slots: Ints) -> tuple[Ints, Ints]:
        """Pairs of a place in `slots` and a budget, in order."""
        identities, which = np.unique(self._table.identities[slots], return_inverse=True)
        samples = np.empty_like(identities)
        samples[which] = slots
        covering = [self._ledger.covering(info.identity) for info in self._table.at(samples)]
        sizes = np.fromiter(map(len, covering), np.intp)
        codes = np.fromiter(chain.from_iterable(covering), np.intp)
        starts, counts = (np.cumsum(sizes) - sizes)[which], sizes[which]
        return np.repeat(np.arange(len(slots)), counts), codes[spans(starts, counts)]


class _Ledger:
    """The budgets, numbered. Their statuses change with every eviction, their selectors seldom."""

    def __init__(self, state: ClusterState) -> None:
        self._follower = Follower(PodDisruptionBudget, state)
        self._start_over(state)

    def catch_up(self, state: ClusterState) -> None:
        for key, old, new in self._follower.changes(state):
            if not (old and new and old.spec.selector == new.spec.selector):
                self._start_over(state)
                return
            self._note_status(self._code_of[key], new)

    def covering(self, identity: Identity) -> tuple[int, ...]:
        codes = self._covering.get(identity)
        if codes is None:
            if len(self._covering) >= _MAX_IDENTITIES:
                self._covering.clear()
            index = self._indexes.get(identity.namespace) if identity.labels else None
            codes = tuple(sorted(index.matching(identity.labels))) if index else ()
            self._covering[identity] = codes
        return codes

    def _start_over(self, state: ClusterState) -> None:
        budgets = state.objects.of(PodDisruptionBudget)
        self.keys = sorted(budgets)
        self.allowed = np.zeros(len(budgets), dtype=np.int64)
        self.disrupted: dict[int, frozenset[str]] = {}
        self._code_of = {key: code for code, key in enumerate(self.keys)}
        self._covering: dict[Identity, tuple[int, ...]] = {}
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
