"""An explanation, cut to what one page shows. Its size does not grow with the cluster."""

import difflib
from dataclasses import dataclass, field
from functools import cached_property

from django.core.paginator import Page, Paginator
from django.http import QueryDict

from kscheduler_ui.common.formatting import fingerprint
from kscheduler_ui.decisions.score_chart import ScoreChart, score_chart
from kscheduler_ui.decisions.timeline import timeline
from scheduler_core.explain.explanation import Explanation, NodeReport
from scheduler_core.explain.rejections import BlockerGroup, FunnelStage
from scheduler_core.framework.results import Candidate, PluginReport

_NODES_PER_PAGE = 10
_MAX_GROUPS = 30
_OPEN_GROUPS = 3
_MAX_CANDIDATES = 10
_MAX_SUGGESTIONS = 10
_MAX_LISTED_NODES = 300


@dataclass(frozen=True)
class Stage:
    stage: FunnelStage
    kept: float
    removed: float
    """Both in percent of all nodes."""


@dataclass(frozen=True)
class ShownGroup:
    group: BlockerGroup
    id: str
    page: Page[int]
    details: list[tuple[str, list[str]]]
    """Each detail, with the nodes of this page that it is true of."""
    open: bool


@dataclass(frozen=True)
class WhyNot:
    asked: str
    sentence: str = ""
    report: NodeReport | None = None
    comparison: list[tuple[str, int, int, str]] = field(default_factory=list)
    """Each plugin, its points for this node, how far that is from the winner's, and its inputs."""
    suggestions: list[str] = field(default_factory=list)


class DecisionPage:
    def __init__(self, explanation: Explanation, query: QueryDict) -> None:
        self.explanation = explanation
        self.decision = explanation.decision
        self.context = explanation.context
        self._query = query
        self.size = len(self.decision.nodes)
        self.fitting = int(self.decision.feasible.sum())
        self.rejected = self.size - self.fitting
        self.tied = len(self.decision.best_rows)
        self.disputed = self.context.bound_to not in (None, self.decision.node)
        self.timeline = timeline(self.decision)
        self.seconds = sum(self.decision.durations.values())
        self.basis_text = self.context.provenance

    @property
    def verdict(self) -> str:
        """The heading above it has the pod's name already."""
        before, name, rest = self.explanation.verdict.partition(f"{self.decision.pod} ")
        return f"This pod {rest}" if name and not before else self.explanation.verdict

    @property
    def digest(self) -> str:
        """Changes when the page should be drawn again."""
        details = [(shown.group.caption, shown.details) for shown in self.groups]
        scores = self.decision.totals.tobytes()
        return fingerprint((self.verdict, self.decision.message, self.context, details, scores))

    @property
    def tone(self) -> str:
        if self.context.bound_to:
            return "placed"
        unanswered = self.context.unknown_scheduler or self.context.lacking
        if self.context.turned_down and self.decision.node:
            return "unschedulable"
        return "gated" if unanswered else self.decision.outcome

    @property
    def node_names(self) -> tuple[str, ...]:
        return self.decision.nodes if self.size <= _MAX_LISTED_NODES else ()

    @property
    def stages(self) -> list[Stage]:
        return [
            Stage(stage, self._percent(stage.remaining), max(0.5, self._percent(stage.removed)))
            for stage in self.explanation.funnel
            if stage.removed
        ]

    @property
    def idle_filters(self) -> list[str]:
        return [s.plugin for s in self.explanation.funnel if s.entering and not s.removed]

    @property
    def winner_percent(self) -> float:
        return max(0.5, self._percent(1))

    @cached_property
    def chart(self) -> ScoreChart | None:
        return score_chart(self.explanation)

    @cached_property
    def groups(self) -> list[ShownGroup]:
        """Those that the verdict names come first."""
        explanation = self.explanation
        leading = [] if self.decision.node else explanation.obstacles
        named = {(group.plugin, group.caption) for group in leading}
        others = [g for g in explanation.groups if (g.plugin, g.caption) not in named]
        shown = [*leading, *others][:_MAX_GROUPS]
        return [self._group(group, position) for position, group in enumerate(shown)]

    @property
    def groups_left_out(self) -> int:
        return len(self.explanation.groups) - len(self.groups)

    @property
    def reports(self) -> list[PluginReport]:
        """Less a first sentence that the verdict has already."""
        found, verdict = [], self.explanation.verdict.lower()
        for report in self.decision.reports:
            first, _, rest = report.text.partition(". ")
            found.append(
                PluginReport(report.plugin, report.title, rest)
                if first.lower() in verdict
                else report
            )
        return found

    @property
    def candidates(self) -> tuple[Candidate, ...]:
        preemption = self.decision.preemption
        return preemption.candidates[:_MAX_CANDIDATES] if preemption else ()

    @cached_property
    def why_not(self) -> WhyNot | None:
        asked, explanation = self._query.get("node", "").strip(), self.explanation
        if not asked:
            return None
        names = self.decision.nodes
        near = [asked] if asked in explanation.row else [n for n in names if asked.lower() in n]
        if len(near) != 1:
            near = near or difflib.get_close_matches(asked[:253], names)
            return WhyNot(asked, suggestions=near[:_MAX_SUGGESTIONS])
        report = explanation.report(explanation.row[near[0]])
        winner = explanation.row.get(self.decision.node or "")
        best = explanation.ranking.parts(winner) if winner is not None else []
        comparison = [
            (own.plugin, own.points, own.points - other.points, own.inputs)
            for own, other in zip(report.parts, best, strict=False)
        ]
        return WhyNot(near[0], explanation.why_not(near[0]), report, comparison)

    def _group(self, group: BlockerGroup, position: int) -> ShownGroup:
        ident = f"blocker-{fingerprint((group.plugin, group.caption))}"
        asked = self._query.get("group") == ident
        number = self._query.get("page") if asked else 1
        page = Paginator(group.rows, _NODES_PER_PAGE).get_page(number)
        details: dict[str, list[str]] = {}
        for row in page:
            nodes = details.setdefault(self.explanation.detail(group, row), [])
            nodes.append(self.decision.nodes[row])
        telling = position == 0 or (position < _OPEN_GROUPS and group.alone > 0)
        unfolded = asked or (self.decision.node is None and telling)
        return ShownGroup(group, ident, page, list(details.items()), unfolded)

    def _percent(self, nodes: int) -> float:
        return round(100 * nodes / self.size, 2)
