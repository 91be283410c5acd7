"""A cluster before and after a run: its figures, and its node maps."""

from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest

from kscheduler_ui.clusters.loads import TITLES, NodeLoads
from kscheduler_ui.clusters.node_map import grouping_of, node_map
from scheduler_core.model.quantity import CPU, MEMORY
from scheduler_core.simulate.measures import GPU, Measures, NodeUse


@dataclass(frozen=True)
class Figure:
    title: str
    values: list[str]

    @property
    def changed(self) -> bool:
        return len(set(self.values)) > 1


def maps_of(
    request: HttpRequest, before: list[NodeUse], after: list[NodeUse], gaining: set[str]
) -> dict[str, Any]:
    grouping = grouping_of(request)
    sides = ("Before", before, ()), ("After", after, gaining)
    maps = [
        (title, node_map(NodeLoads.of_uses(uses), grouping), marks) for title, uses, marks in sides
    ]
    return {"grouping": grouping, "maps": maps}


def figures(*sides: Measures) -> list[Figure]:
    has_gpus = any(side.allocatable[GPU] for side in sides)
    shown = [
        Figure("Nodes open", [f"{side.nodes:,}" for side in sides]),
        Figure("Pending pods", [f"{side.pending:,}" for side in sides]),
        *(
            Figure(f"{TITLES[resource]} requested", [f"{s.percent(resource):.0f}%" for s in sides])
            for resource in (CPU, MEMORY, *[GPU] * has_gpus)
        ),
    ]
    return shown + [Figure("Stranded GPUs", [f"{s.stranded_gpus:,}" for s in sides])] * has_gpus
