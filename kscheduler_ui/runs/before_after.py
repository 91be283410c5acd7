"""A cluster before and after a run: its figures, and its node maps."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, TypeVar, cast

import msgspec
from django.http import HttpRequest

from kscheduler_ui.clusters.loads import TITLES, NodeLoads
from kscheduler_ui.clusters.node_map import grouping_of, node_map
from scheduler_core.model.quantity import CPU, MEMORY
from scheduler_core.simulate.measures import GPU, Measures, NodeUse, ResultStruct

T = TypeVar("T")


@dataclass(frozen=True)
class Figure:
    title: str
    values: list[str]

    @property
    def changed(self) -> bool:
        return len(set(self.values)) > 1


class StoredNodes(ResultStruct, frozen=True, dict=True):
    """The nodes of a result, which in a large cluster are nearly all of it."""

    nodes_before: list[NodeUse]
    nodes_after: list[NodeUse]

    @cached_property
    def _loads(self) -> tuple[NodeLoads, NodeLoads]:
        return NodeLoads.of_uses(self.nodes_before), NodeLoads.of_uses(self.nodes_after)

    def maps(self, request: HttpRequest, gaining: set[str]) -> dict[str, Any]:
        grouping = grouping_of(request)
        before, after = (node_map(loads, grouping) for loads in self._loads)
        return {"grouping": grouping, "maps": [("Before", before, ()), ("After", after, gaining)]}


def read_with_nodes(stored: bytes, kind: type[T]) -> tuple[T, StoredNodes]:
    """A result and its nodes. The pages of a run share them, so they must not be changed."""
    return _read(stored, cast(Hashable, kind))


@lru_cache(maxsize=3)
def _read(stored: bytes, kind: Any) -> tuple[Any, StoredNodes]:
    return msgspec.json.decode(stored, type=kind), msgspec.json.decode(stored, type=StoredNodes)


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
