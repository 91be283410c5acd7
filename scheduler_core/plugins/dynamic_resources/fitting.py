"""One pod's demand against many nodes, with one search for each group of equal nodes."""

import math
import time
from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import partial

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.results import Blocker, Cause
from scheduler_core.plugins.dynamic_resources import wording
from scheduler_core.plugins.dynamic_resources.demand import Demand, reads_of
from scheduler_core.plugins.dynamic_resources.diagnosis import Finding, diagnose
from scheduler_core.plugins.dynamic_resources.search import Matches, Pick, allocate
from scheduler_core.plugins.dynamic_resources.stock import Stock
from scheduler_core.state.arrays import Mask, rows_of

UNMET = Cause("cannot allocate all claims", "{}", unresolvable=True)
TIMED_OUT = Cause("timed out trying to allocate devices", "{}", unresolvable=True)

# Once a search has timed out, the rest get this long, or each of thousands could take as long.
HURRIED_SECONDS = 0.01
_ANSWERS_PER_NODE = 4
_TIMEOUT = Finding("timeout")

Findings = tuple[Finding, ...]


class Fitting:
    def __init__(
        self, cycle: Cycle, demand: Demand, claims: Sequence[str], timeout_seconds: float
    ) -> None:
        self._nodes = cycle.nodes
        self._demand = demand
        self._claims = claims
        self._timeout_seconds = timeout_seconds
        self._stock = Stock(cycle.state, reads_of(demand))
        self._answers: dict[Hashable, Findings] = self._stock.answers.get(demand, dict)
        if len(self._answers) > _ANSWERS_PER_NODE * len(cycle.nodes):
            self._answers.clear()
        self._timed_out: set[Hashable] = set()

    def blockers(self, nodes: Mask) -> list[Blocker]:
        """Raises AllocationError."""
        rows: dict[Finding, list[int]] = defaultdict(list)
        for key, group in self._stock.groups(rows_of(nodes)).items():
            for finding in self._findings(key, group[0]):
                rows[finding] += group
        return [
            Blocker(
                TIMED_OUT if finding == _TIMEOUT else UNMET,
                self._nodes.mask(members),
                (wording.caption(finding, self._demand),),
                partial(self._detail, finding),
            )
            for finding, members in rows.items()
        ]

    def picks(self, row: int) -> list[Pick] | None:
        """Raises AllocationError or TimeoutError."""
        return allocate(self._demand, self._matches(row, self._timeout_seconds))

    def _matches(self, row: int, seconds: float) -> Matches:
        return Matches(self._stock.shelf(row), self._claims, time.monotonic() + seconds)

    def _findings(self, key: Hashable, row: int) -> Findings:
        if key not in self._answers and key not in self._timed_out:
            seconds = min(self._timeout_seconds, HURRIED_SECONDS if self._timed_out else math.inf)
            matches = self._matches(row, seconds)
            try:
                fits = allocate(self._demand, matches) is not None
                self._answers[key] = () if fits else diagnose(self._demand, matches)
            except TimeoutError:
                self._timed_out.add(key)
        return self._answers.get(key, (_TIMEOUT,))

    def _detail(self, finding: Finding, row: int) -> str:
        matches = self._matches(row, math.inf)
        if finding == _TIMEOUT:
            return (
                f"the search among the node's {len(matches.shelf.slots):,} devices was given up "
                f"(filterTimeout is {self._timeout_seconds:g}s)"
            )
        return wording.detail(finding, self._demand, matches, self._stock)
