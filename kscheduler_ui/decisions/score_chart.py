"""Stacked score bars, drawn so that the difference between nodes is what shows."""

from dataclasses import dataclass

from scheduler_core.explain.explanation import Explanation, NodeReport

_MAX_NODES = 5
_COLOURS = 6


@dataclass(frozen=True)
class Series:
    plugin: str
    purpose: str
    colour: int
    decisive: bool


@dataclass(frozen=True)
class Segment:
    series: Series
    points: int
    left: float
    width: float
    """Both in percent of the longest bar."""


@dataclass(frozen=True)
class Bar:
    report: NodeReport
    segments: list[Segment]


@dataclass(frozen=True)
class ScoreChart:
    series: list[Series]
    bars: list[Bar]
    equal: list[tuple[str, int]]
    """The plugins that give every node shown the same points. The bars leave them out."""


def score_chart(explanation: Explanation) -> ScoreChart | None:
    reports = explanation.best(_MAX_NODES)
    if not reports:
        return None
    lead = explanation.lead
    if lead and all(report.name != lead.behind for report in reports):
        # After a long tie, this is the first node that shows what set the winners apart.
        reports.append(explanation.report(explanation.row[lead.behind]))
        reports.sort(key=lambda report: report.rank or 0)
    points = [{part.plugin: part.points for part in report.parts} for report in reports]
    columns = explanation.decision.scores
    differing = [c for c in columns if len({node[c.plugin] for node in points}) > 1]
    decisive = lead.plugin if lead else ""
    drawn = sorted(differing or columns, key=lambda column: column.plugin != decisive)
    series = [
        Series(column.plugin, column.purpose, index % _COLOURS, column.plugin == decisive)
        for index, column in enumerate(drawn)
    ]
    longest = max(sum(max(0, node[s.plugin]) for s in series) for node in points) or 1
    bars = [Bar(r, _segments(series, n, longest)) for r, n in zip(reports, points, strict=True)]
    names = {s.plugin for s in series}
    return ScoreChart(series, bars, [pair for pair in points[0].items() if pair[0] not in names])


def _segments(series: list[Series], points: dict[str, int], longest: int) -> list[Segment]:
    segments, left = [], 0.0
    for one in series:
        if (width := 100 * points[one.plugin] / longest) > 0:
            segments.append(Segment(one, points[one.plugin], round(left, 2), round(width, 2)))
            left += width
    return segments
