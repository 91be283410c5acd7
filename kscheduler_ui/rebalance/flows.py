"""A plan's Sankey diagram: ribbons from the nodes that lose pods to those that get them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from scheduler_core.model.quantity import CPU, MEMORY
from scheduler_core.model.text import counted
from scheduler_core.rebalance.plan import PlanEntry
from scheduler_core.simulate.measures import NodeUse

# The style sheet gives each node's row this height in pixels.
_ROW = 56
_THICKEST = 40
_MAX_POD_PIXELS = 9
_MAX_NODES = 8


@dataclass(frozen=True)
class FlowEnd:
    title: str
    pods: int
    uses: list[tuple[str, int, int]]
    """A resource, and its percentage before and after."""


@dataclass(frozen=True)
class Ribbon:
    path: str
    title: str


@dataclass(frozen=True)
class Flows:
    sources: list[FlowEnd]
    targets: list[FlowEnd]
    ribbons: list[Ribbon]
    height: int


def flows_of(
    entries: Iterable[PlanEntry], before: Mapping[str, NodeUse], after: Mapping[str, NodeUse]
) -> Flows | None:
    """The busiest nodes of each side have a row, and the others share one, whose name is empty."""
    pairs = [(entry.source, entry.to) for entry in entries if entry.to]
    if not pairs:
        return None
    left, right = (Counter(side) for side in zip(*pairs, strict=True))
    sides = _folded(left), _folded(right)
    rows = [{name: row for row, name in enumerate(side)} for side in sides]
    links = Counter((a if a in rows[0] else "", b if b in rows[1] else "") for a, b in pairs)
    scale = min(_MAX_POD_PIXELS, _THICKEST / max(*sides[0].values(), *sides[1].values()))
    tops = [
        {name: (row[name] + 0.5) * _ROW - scale * pods / 2 for name, pods in side.items()}
        for side, row in zip(sides, rows, strict=True)
    ]
    ribbons = []
    for a, b in sorted(links, key=lambda link: (rows[0][link[0]], rows[1][link[1]])):
        width, pods = scale * links[a, b], counted(links[a, b], "pod")
        title = f"{pods} from {a or 'other nodes'} to {b or 'other nodes'}"
        ribbons.append(Ribbon(_path(tops[0][a], tops[1][b], max(width, 1)), title))
        tops[0][a] += width
        tops[1][b] += width

    def ends(side: dict[str, int], nodes: int) -> list[FlowEnd]:
        rest = counted(nodes - len(side) + 1, "other node")
        return [
            FlowEnd(name or rest, pods, _uses(before.get(name), after.get(name)))
            for name, pods in side.items()
        ]

    height = _ROW * max(map(len, sides))
    return Flows(ends(sides[0], len(left)), ends(sides[1], len(right)), ribbons, height)


def _folded(pods: Counter[str]) -> dict[str, int]:
    if len(pods) <= _MAX_NODES:
        return dict(pods.most_common())
    kept = dict(pods.most_common(_MAX_NODES - 1))
    return kept | {"": pods.total() - sum(kept.values())}


def _path(start: float, end: float, width: float) -> str:
    low_start, low_end = start + width, end + width
    return (
        f"M0 {start:.1f}C50 {start:.1f} 50 {end:.1f} 100 {end:.1f}"
        f"V{low_end:.1f}C50 {low_end:.1f} 50 {low_start:.1f} 0 {low_start:.1f}Z"
    )


def _uses(before: NodeUse | None, after: NodeUse | None) -> list[tuple[str, int, int]]:
    if before is None or after is None:
        return []
    return [
        (name, 100 * before.requested[name] // whole, 100 * after.requested[name] // whole)
        for name in (CPU, MEMORY)
        if (whole := before.allocatable[name])
    ]
