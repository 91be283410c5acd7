"""The ranking of a decision's scored nodes, and the score differences between them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scheduler_core.framework.decision import Decision
from scheduler_core.state.arrays import Ints


@dataclass(frozen=True)
class ScorePart:
    plugin: str
    score: int
    """From 0 to 100."""
    weight: int
    inputs: str
    """The facts behind the score. Empty in a stored trace."""

    @property
    def points(self) -> int:
        return self.score * self.weight


@dataclass(frozen=True)
class ScoreLead:
    """The points by which one node is ahead of another, and the plugins that gave them."""

    ahead: str
    behind: str
    margin: int
    plugin: str
    """The plugin that contributes most to the margin."""
    purpose: str
    differences: dict[str, int]
    """For each plugin that scores them differently, its points for `ahead` less `behind`."""


class Ranking:
    def __init__(self, decision: Decision) -> None:
        self._decision = decision

    @cached_property
    def _position(self) -> dict[int, int]:
        return {row: index for index, row in enumerate(self._decision.scored.tolist())}

    @cached_property
    def _ascending(self) -> Ints:
        return np.sort(self._decision.totals)

    def order(self) -> list[int]:
        """The scored rows, best first. Among equals the chosen node leads, then name order."""
        decision = self._decision
        passed_over = np.array([decision.nodes[row] != decision.node for row in self._position])
        rows: list[int] = decision.scored[np.lexsort((passed_over, -decision.totals))].tolist()
        return rows

    def total(self, row: int) -> int | None:
        position = self._position.get(row)
        return None if position is None else int(self._decision.totals[position])

    def rank(self, row: int) -> int | None:
        """1 for the best. Tied nodes share a rank."""
        total = self.total(row)
        if total is None:
            return None
        return 1 + len(self._ascending) - int(np.searchsorted(self._ascending, total, "right"))

    def parts(self, row: int) -> list[ScorePart]:
        position = self._position.get(row)
        if position is None:
            return []
        return [
            ScorePart(c.plugin, int(c.values[position]), c.weight, c.describe(row))
            for c in self._decision.scores
        ]

    def lead(self, ahead: int, behind: int) -> ScoreLead | None:
        """None unless both were scored and `ahead` has more points."""
        decision, first, second = self._decision, self.total(ahead), self.total(behind)
        if first is None or second is None or first <= second:
            return None
        one, other = self._position[ahead], self._position[behind]
        gaps = {c.plugin: int(c.values[one] - c.values[other]) * c.weight for c in decision.scores}
        decisive = max(decision.scores, key=lambda column: gaps[column.plugin])
        return ScoreLead(
            decision.nodes[ahead],
            decision.nodes[behind],
            first - second,
            decisive.plugin,
            decisive.purpose,
            {plugin: gap for plugin, gap in gaps.items() if gap},
        )

    def winning_lead(self) -> ScoreLead | None:
        """The best node's lead over the best of those that do not tie with it."""
        order = self.order()
        tied = len(self._decision.best_rows)
        return self.lead(order[0], order[tied]) if tied < len(order) else None
