"""One pod's demand against many nodes, with one search for each group of equal nodes."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.results import Blocker, Cause
from scheduler_core.plugins.dynamic_resources import wording
from scheduler_core.plugins.dynamic_resources.demand import (
    Demand,
    constraints_of,
    reads_of,
    wishes_of,
)
from scheduler_core.plugins.dynamic_resources.diagnosis import Finding, diagnose, lack_of
from scheduler_core.plugins.dynamic_resources.search import Matches, Pick, allocate
from scheduler_core.plugins.dynamic_resources.stock import Group, Stock
from scheduler_core.plugins.dynamic_resources.traits import pattern
from scheduler_core.state.arrays import Mask

UNMET = Cause("cannot allocate all claims", "{}", unresolvable=True)
TIMED_OUT = Cause("timed out trying to allocate devices", "{}", unresolvable=True)

# Once a search has timed out, the rest get this long, or each of thousands could take as long.
HURRIED_SECONDS = 0.01
_ANSWERS_PER_NODE = 4
_TIMEOUT = Finding("timeout")

Findings = tuple[Finding, ...]


class _Layout(NamedTuple):
    """A node's devices, sorted into kinds whose members are all the same to one demand."""

    kinds: Hashable
    families: list[list[int]]
    """For each kind, a bit for each place on the shelf. Kinds of one family can trade places."""

    def with_taken(self, taken: int) -> Hashable:
        counts = [sorted([(taken & bits).bit_count() for bits in each]) for each in self.families]
        return self.kinds, *chain.from_iterable(counts)


@dataclass
class _Known:
    """About one demand. It holds in every state."""

    layouts: dict[Hashable, _Layout] = field(default_factory=dict)
    findings: dict[Hashable, Findings] = field(default_factory=dict)


class Fitting:
    def __init__(
        self, cycle: Cycle, demand: Demand, claims: Sequence[str], timeout_seconds: float
    ) -> None:
        self._nodes = cycle.nodes
        self._demand = demand
        self._claims = claims
        self._timeout_seconds = timeout_seconds
        self._matched = sorted({each.attribute for each in constraints_of(demand)})
        self._stock = Stock(cycle.state, reads_of(demand), self._matched)
        self._known = self._stock.answers.get(demand, _Known)
        answers = len(self._known.layouts) + len(self._known.findings)
        if answers > _ANSWERS_PER_NODE * len(cycle.nodes):
            self._known.layouts.clear()
            self._known.findings.clear()
        self._timed_out: set[Hashable] = set()

    def blockers(self, nodes: Mask) -> list[Blocker]:
        """Raises AllocationError."""
        rows = np.flatnonzero(nodes)
        groups, places = self._stock.groups(rows)
        members: dict[Finding, Mask] = defaultdict(lambda: np.zeros(len(groups), dtype=bool))
        alike: dict[Findings, list[int]] = defaultdict(list)
        for place, group in enumerate(groups):
            alike[self._findings(group)].append(place)
        for findings, those in alike.items():
            for finding in findings:
                members[finding][those] = True
        return [
            Blocker(
                TIMED_OUT if finding == _TIMEOUT else UNMET,
                self._nodes.mask(rows[those[places]].tolist()),
                (wording.caption(finding, self._demand),),
                partial(self._detail, finding),
            )
            for finding, those in members.items()
        ]

    def picks(self, row: int) -> list[Pick] | None:
        """Raises AllocationError or TimeoutError."""
        return allocate(self._demand, self._matches(row, self._timeout_seconds))

    def _matches(self, row: int, seconds: float) -> Matches:
        return Matches(self._stock.shelf(row), self._claims, time.monotonic() + seconds)

    def _findings(self, group: Group) -> Findings:
        known = self._known
        key: Hashable = group.layout
        try:
            if key not in known.layouts and key not in self._timed_out:
                known.layouts[key] = self._layout(group)
            if key not in known.layouts:
                return (_TIMEOUT,)
            key = known.layouts[key].with_taken(group.taken)
            if key not in known.findings and key not in self._timed_out:
                matches = self._hurried(group.row)
                fits = allocate(self._demand, matches) is not None
                known.findings[key] = () if fits else diagnose(self._demand, matches)
        except TimeoutError:
            self._timed_out.add(key)
        return known.findings.get(key, (_TIMEOUT,))

    def _layout(self, group: Group) -> _Layout:
        """Whether devices suffice depends only on how many of each kind are free.

        Whether the search meets a fault first depends on their order too, so where it could,
        each device is a kind of its own.
        """
        matches, wishes = self._hurried(group.row), wishes_of(self._demand)
        pools, slots = matches.shelf
        selected = [matches.of(wish) for wish in wishes]
        if (
            any(pool.duplicate or not pool.complete for pool in pools)
            or any(wish.amount is None and wish.constraints for wish in wishes)
            or any(any(errors.values()) for errors in selected)
        ):
            return _Layout(group.layout, [[1 << at] for at in range(len(slots))])
        patterns = [pattern(attribute, pools) for attribute in self._matched]
        members: dict[tuple[tuple[bool, ...], tuple[int, ...]], int] = defaultdict(int)
        for at in sorted({at for each in selected for at in each}):
            wanted_by = tuple([at in each for each in selected])
            members[wanted_by, tuple([values[at] for values in patterns])] |= 1 << at
        holders = Counter(pair for _, values in members for pair in enumerate(values))
        families: dict[Hashable, list[int]] = defaultdict(list)
        for (wanted_by, values), bits in members.items():
            # A value that no other kind has is as good as any other such. 0 is no value at all.
            shared = [-1 if v and holders[n, v] == 1 else v for n, v in enumerate(values)]
            families[wanted_by, *shared, bits.bit_count()].append(bits)
        kinds = [(family, len(each)) for family, each in families.items()]
        lacks = [lack_of(w, matches) for w, each in zip(wishes, selected, strict=True) if not each]
        # As text, which unlike a tuple remembers its hash.
        return _Layout(repr((kinds, lacks)), list(families.values()))

    def _hurried(self, row: int) -> Matches:
        seconds = min(self._timeout_seconds, HURRIED_SECONDS if self._timed_out else math.inf)
        return self._matches(row, seconds)

    def _detail(self, finding: Finding, row: int) -> str:
        matches = self._matches(row, math.inf)
        if finding == _TIMEOUT:
            return (
                f"the search among the node's {len(matches.shelf.slots):,} devices was given up "
                f"(filterTimeout is {self._timeout_seconds:g}s)"
            )
        return wording.detail(finding, self._demand, matches, self._stock)
