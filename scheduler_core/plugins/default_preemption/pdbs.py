"""Which evictions would violate a PDB, computed for many nodes at once."""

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


class PDBViolations:
    """The PDBs that evicting each of a list of pods would violate, by position in the list."""

    def __init__(self, count: int, places: Ints, pdbs: Ints, pdb_index: "_PDBIndex") -> None:
        self._counts = np.bincount(places, minlength=count)
        self._firsts = np.cumsum(self._counts) - self._counts
        self._pdbs, self._keys, self._alone = pdbs, pdb_index.keys, pdb_index.alone
        self.any: Mask = self._counts > 0

    def of(self, places: Ints) -> list[tuple[str, ...]]:
        firsts, counts = self._firsts[places], self._counts[places]
        codes = np.where(counts > 0, np.append(self._pdbs, -1)[firsts], -1)
        found = list(map(self._alone.__getitem__, codes.tolist()))
        for at in rows_of(counts > 1):
            several = self._pdbs[firsts[at] : firsts[at] + counts[at]].tolist()
            found[at] = tuple([self._keys[code] for code in several])
        return found


def pdb_violations(state: ClusterState, slots: Ints, groups: Ints) -> PDBViolations:
    """Deducts the pods from their PDBs in order. Each group starts from the full allowance."""
    table, pdb_index = state.pods.table, state.derive(_PDBIndex, (), lambda: _PDBIndex(state))
    pdb_index.catch_up(state)
    if not (pdb_index.keys and len(slots)):
        return PDBViolations(len(slots), slots[:0], slots[:0], pdb_index)
    places, pdbs = pdb_index.covering(table, slots)
    # The API server has already taken a disrupted pod off the allowance.
    if pdb_index.disrupted:
        asked = np.flatnonzero(np.isin(pdbs, list(pdb_index.disrupted)))
        pairs = zip(table.at(slots[places[asked]]), pdbs[asked].tolist(), strict=True)
        deducted = asked[[info.pod.name in pdb_index.disrupted[code] for info, code in pairs]]
        places, pdbs = np.delete(places, deducted), np.delete(pdbs, deducted)
    group_pdbs = groups[places] * len(pdb_index.keys) + pdbs
    order = np.argsort(group_pdbs, kind="stable")
    spent_before = np.empty_like(order)
    spent_before[order] = positions_in_runs(group_pdbs[order])
    over = spent_before >= pdb_index.allowed[pdbs]
    return PDBViolations(len(slots), places[over], pdbs[over], pdb_index)


class _PDBIndex:
    """A numbered index of the PDBs. It is rebuilt only if a selector changes, not a status."""

    def __init__(self, state: ClusterState) -> None:
        self._tracker = ChangeTracker(PodDisruptionBudget, state)
        self._rebuild(state)

    def catch_up(self, state: ClusterState) -> None:
        for key, old, new in self._tracker.changes(state):
            if not (old and new and old.spec.selector == new.spec.selector):
                self._rebuild(state)
                return
            self._note_status(self._code_of[key], new)

    def covering(self, table: PodTable, slots: Ints) -> tuple[Ints, Ints]:
        """Pairs of a position in `slots` and the number of a PDB that covers that pod, in order."""
        unique, which = np.unique(table.identities[slots], return_inverse=True)
        samples = np.empty_like(unique)
        samples[which] = slots
        identities, known = unique.tolist(), self._covering
        if len(known) >= _MAX_IDENTITIES:
            known.clear()
            self._identities.clear()
        for info in table.at(samples[[each not in known for each in identities]]):
            self._identities.append(identity := info.identity)
            index = self._selectors.get(identity.namespace) if identity.labels else None
            known[id(identity)] = tuple(sorted(index.matching(identity.labels))) if index else ()
        covering = list(map(known.__getitem__, identities))
        sizes = np.fromiter(map(len, covering), np.intp)
        codes = np.fromiter(chain.from_iterable(covering), np.intp)
        starts, counts = (np.cumsum(sizes) - sizes)[which], sizes[which]
        return np.repeat(np.arange(len(slots)), counts), codes[spans(starts, counts)]

    def _rebuild(self, state: ClusterState) -> None:
        pdbs = state.objects.of(PodDisruptionBudget)
        self.keys = sorted(pdbs)
        self.alone: list[tuple[str, ...]] = [*((key,) for key in self.keys), ()]
        """Each key in a tuple of its own, which its victims share, and last an empty one."""
        self.allowed = np.zeros(len(pdbs), dtype=np.int64)
        self.disrupted: dict[int, frozenset[str]] = {}
        self._code_of = {key: code for code, key in enumerate(self.keys)}
        self._covering: dict[int, tuple[int, ...]] = {}
        self._identities: list[LabelIdentity] = []
        """Kept alive, so that their ids are not reused."""
        self._selectors: dict[str, SelectorIndex[int]] = {}
        for code, pdb in enumerate(map(pdbs.__getitem__, self.keys)):
            self._note_status(code, pdb)
            if pdb.spec.selector and (selector := pdb.spec.selector.compiled()):
                if (namespace := pdb.namespace) not in self._selectors:
                    self._selectors[namespace] = SelectorIndex()
                self._selectors[namespace].add(code, selector)

    def _note_status(self, code: int, pdb: PodDisruptionBudget) -> None:
        self.allowed[code] = pdb.status.disruptions_allowed
        self.disrupted.pop(code, None)
        if pdb.status.disrupted_pods:
            self.disrupted[code] = frozenset(pdb.status.disrupted_pods)
