"""The nodes by zone or pool: a tile each while they are few, and a profile of each group beyond."""

from dataclasses import dataclass

import numpy as np

from kscheduler_ui.clusters.loads import Loads, NodeSummary, Usage

MAX_TILES = 150
_MAX_GROUPS = 60
_PROFILE_POINTS = 60


@dataclass(frozen=True)
class LoadHistogram:
    usage: Usage
    outline: str
    """An SVG polygon in a 100 by 100 box: the nodes from fullest to emptiest."""


@dataclass(frozen=True)
class MapGroup:
    name: str
    size: int
    unavailable: int
    usages: list[Usage]
    tiles: list[NodeSummary]
    profiles: list[LoadHistogram]


@dataclass(frozen=True)
class NodeMap:
    size: int
    usages: list[Usage]
    groups: list[MapGroup]
    groups_left_out: int
    tiled: bool


def node_map(loads: Loads, by: str) -> NodeMap:
    size = len(loads.nodes)
    groups = sorted(loads.groups(by).items(), key=lambda pair: -len(pair[1]))
    tiled = size <= MAX_TILES
    kept = groups if tiled else groups[:_MAX_GROUPS]
    shown = [_group(loads, name, rows, tiled) for name, rows in sorted(kept)]
    return NodeMap(size, loads.total(list(range(size))), shown, len(groups) - len(kept), tiled)


def _group(loads: Loads, name: str, rows: list[int], tiled: bool) -> MapGroup:
    usages = [usage for usage in loads.total(rows) if usage.allocatable]
    tiles = [loads.node(row) for row in rows] if tiled else []
    return MapGroup(
        name,
        len(rows),
        loads.unavailable(rows),
        usages,
        sorted(tiles, key=lambda tile: (tile.node.pool, tile.node.zone)),
        []
        if tiled
        else [LoadHistogram(usage, _outline(loads, usage.resource, rows)) for usage in usages],
    )


def _outline(loads: Loads, resource: str, rows: list[int]) -> str:
    shares = loads.fractions(resource)[rows]
    fullest_first = np.sort(shares[~np.isnan(shares)].clip(0, 1))[::-1]
    steps = np.array_split(fullest_first, min(_PROFILE_POINTS, len(fullest_first)))
    points, left = ["0,100"], 0.0
    for step in steps:
        top, right = 100 - 100 * step.mean(), left + 100 * len(step) / len(fullest_first)
        points.append(f"{left:.0f},{top:.0f} {right:.0f},{top:.0f}")
        left = right
    return " ".join([*points, "100,100"])
