"""An Explanation: a decision and its context, with the views that pages and the CLI draw."""

from dataclasses import dataclass
from functools import cached_property

from scheduler_core.explain import sentences
from scheduler_core.explain.context import ExplanationContext
from scheduler_core.explain.ranking import Ranking, ScoreLead, ScorePart
from scheduler_core.explain.rejections import (
    BlockerGroup,
    Confinement,
    FunnelStage,
    NodeBlocker,
    blocker_groups,
    blockers_of,
    confinement,
    funnel,
    led_by,
    obstacles,
)
from scheduler_core.framework.decision import Decision


@dataclass(frozen=True)
class NodeReport:
    """One node's blockers, or its scores and rank."""

    name: str
    feasible: bool
    blockers: list[NodeBlocker]
    parts: list[ScorePart]
    total: int | None
    """None for a node that was not scored."""
    rank: int | None


class Explanation:
    """Why a pod goes where it does. From a stored trace it lacks only per-node details."""

    def __init__(self, decision: Decision, context: ExplanationContext) -> None:
        self.decision = decision
        self.context = context
        self.ranking = Ranking(decision)

    @property
    def has_place(self) -> bool:
        """Whether the pod has a node or fits somewhere, if need be by preemption."""
        given = self.context.bound_to or self.is_being_bound
        return bool(given) or self.decision.outcome in ("fits", "preempts")

    @property
    def is_being_bound(self) -> bool:
        return bool(self.context.being_bound_to) and not self.context.turned_down

    @property
    def steered(self) -> bool:
        """Whether its nomination came from a simulated autoscaler, and not from preemption."""
        nominated = self.decision.picked_by == "nomination"
        return nominated and self.decision.node == self.context.planned

    @property
    def doubt(self) -> str:
        """Why the question has no answer, as a clause. Empty if it has one."""
        context = self.context
        settled = context.static or context.ended or self.is_being_bound
        return "" if settled else self.decision.doubt

    @cached_property
    def verdict(self) -> str:
        """The answer, in one sentence."""
        return sentences.verdict(self)

    @cached_property
    def cause(self) -> str:
        """Why the pod has no node, in a few words by which pods can be grouped, or empty."""
        return sentences.cause(self)

    @cached_property
    def funnel(self) -> list[FunnelStage]:
        return funnel(self.decision)

    @cached_property
    def groups(self) -> list[BlockerGroup]:
        return blocker_groups(self.decision)

    @cached_property
    def obstacles(self) -> list[BlockerGroup]:
        """The few groups that cover every rejected node, the most relevant first."""
        found, tied = obstacles(self.decision, self.groups, self.funnel), self.confinement
        return led_by(tied.obstacles, found, self.groups) if tied else found

    @cached_property
    def confinement(self) -> Confinement | None:
        return confinement(self.decision, self.groups)

    @cached_property
    def lead(self) -> ScoreLead | None:
        """What put the best node ahead. None if no scored node is behind it."""
        return self.ranking.winning_lead()

    @cached_property
    def row(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.decision.nodes)}

    def best(self, most: int) -> list[NodeReport]:
        """The best scored nodes, and the pod's real node if that was scored and is not one."""
        rows = self.ranking.order()[:most]
        real = self.row.get(self.context.bound_to or "")
        if real is not None and real not in rows and self.ranking.total(real) is not None:
            rows.append(real)
        return [self.report(row) for row in rows]

    def report(self, row: int) -> NodeReport:
        feasible = bool(self.decision.feasible[row])
        return NodeReport(
            self.decision.nodes[row],
            feasible,
            [] if feasible else blockers_of(self.decision, row),
            self.ranking.parts(row),
            self.ranking.total(row),
            self.ranking.rank(row),
        )

    def detail(self, group: BlockerGroup, row: int) -> str:
        """The facts of one of a group's nodes. Empty if they add nothing to its caption."""
        blockers = blockers_of(self.decision, row)
        own = next(b for b in blockers if (b.plugin, b.caption) == (group.plugin, group.caption))
        return "" if own.detail == group.caption else own.detail

    def why_not(self, node: str) -> str:
        """A sentence on why a node was or was not chosen. Raises KeyError for an unknown node."""
        return sentences.why_not(self, self.row[node])
