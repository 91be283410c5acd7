"""The node map: a tile for each node or, in a large cluster, a histogram for each zone or pool."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from django.http import HttpRequest

from kscheduler_ui.clusters.loads import NodeLoads, NodeSummary, ResourceLoad

MAX_TILES = 150
_MAX_GROUPS = 60
_HISTOGRAM_POINTS = 60


@dataclass(frozen=True)
class LoadHistogram:
    usage: ResourceLoad
    outline: str
    """An SVG polygon in a 100 by 100 box: the nodes from fullest to emptiest."""


@dataclass(frozen=True)
class MapGroup:
    name: str
    size: int
    unavailable: int
    usages: list[ResourceLoad]
    tiles: list[NodeSummary]
    histograms: list[LoadHistogram]


@dataclass(frozen=True)
class NodeMap:
    size: int
    usages: list[ResourceLoad]
    groups: list[MapGroup]
    groups_left_out: int
    tiled: bool


def grouping_of(request: HttpRequest) -> str:
    return "pool" if request.GET.get("by") == "pool" else "zone"


def node_map(loads: NodeLoads, by: str) -> NodeMap:
    size = len(loads.nodes)
    groups = sorted(loads.groups(by).items(), key=lambda pair: -len(pair[1]))
    tiled = size <= MAX_TILES
    kept = groups if tiled else groups[:_MAX_GROUPS]
    shown = [_group(loads, name, rows, tiled) for name, rows in sorted(kept)]
    return NodeMap(size, loads.total(list(range(size))), shown, len(groups) - len(kept), tiled)


def _group(loads: NodeLoads, name: str, rows: list[int], tiled: bool) -> MapGroup:
    usages = [usage for usage in loads.total(rows) if usage.allocatable]
    tiles = [loads.node(row) for row in rows] if tiled else []
    tiles.sort(key=lambda tile: (tile.node.pool, tile.node.zone))
    charts = [] if tiled else [LoadHistogram(u, _outline(loads, u.resource, rows)) for u in usages]
    return MapGroup(name, len(rows), loads.unavailable(rows), usages, tiles, charts)


def _outline(loads: NodeLoads, resource: str, rows: list[int]) -> str:
    shares = loads.fractions(resource)[rows]
    fullest_first = np.sort(shares[~np.isnan(shares)].clip(0, 1))[::-1]
    size = len(fullest_first)
    steps = min(_HISTOGRAM_POINTS, size)
    edges = np.arange(steps + 1) * size // steps
    tops = 100 - 100 * np.add.reduceat(fullest_first, edges[:-1]) / np.diff(edges)
    sides = pairwise((100 * edges / size).tolist())
    points = [
        f"{left:.0f},{top:.0f} {right:.0f},{top:.0f}"
        for (left, right), top in zip(sides, tops.tolist(), strict=True)
    ]
    return " ".join(["0,100", *points, "100,100"])
