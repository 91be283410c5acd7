"""ImageLocality: prefers nodes that already hold the pod's images."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from scheduler_core.framework.results import SameScore
from scheduler_core.model.quantity import MEMORY, format_amount
from scheduler_core.plugin_api import MAX_SCORE, Cycle, Mask, Score, Scores, listed
from scheduler_core.state.arrays import Ints
from scheduler_core.state.nodes import NodeTable
from scheduler_core.versions.quirks import Quirk

FLOOR_BYTES = 23 * 2**20
CEILING_BYTES_PER_CONTAINER = 1000 * 2**20
_NO_IMAGES = SameScore(0, lambda row: "no node lists any of the pod's images")


class _Presence(NamedTuple):
    size_bytes: int
    rows: Ints


class ImageLocality(Score):
    purpose = "nodes that already have the pod's images"

    def score(self, cycle: Cycle, data: None, nodes: Mask) -> Scores | SameScore:
        images = {} if cycle.nodes_look_empty else cycle.nodes.images.by_name
        if not images:
            return _NO_IMAGES
        spec, node_count = cycle.pod.spec, len(cycle.nodes)
        names = [tagged(container.image) for container in spec.init_containers + spec.containers]
        slots = len(names)
        if spec.volumes and cycle.version.has(Quirk.IMAGE_VOLUMES_SCORED):
            names += [tagged(volume.image.reference) for volume in spec.volumes if volume.image]
            slots = len(names) if cycle.version.has(Quirk.IMAGE_VOLUMES_RAISE_CEILING) else slots
        present = [(name, _presence(images[name], cycle.nodes)) for name in names if name in images]
        if not present:
            return _NO_IMAGES
        credit = cycle.nodes.zeros.copy()
        for _, image in present:
            credit[image.rows] += _credit(image, node_count)
        ceiling = CEILING_BYTES_PER_CONTAINER * slots
        above_floor = np.clip(credit, FLOOR_BYTES, ceiling) - FLOOR_BYTES

        def detail(row: int) -> str:
            here = [
                f"{name} ({_size(image.size_bytes)}, on {len(image.rows)} of {node_count} nodes)"
                for name, image in present
                if row in image.rows
            ]
            if not here:
                return "has none of the pod's images"
            return (
                f"has {listed(here)}; scaled by that share of nodes it counts as "
                f"{_size(int(credit[row]))}, where {_size(FLOOR_BYTES)} scores 0 and "
                f"{_size(ceiling)} scores 100"
            )

        return Scores(MAX_SCORE * above_floor // (ceiling - FLOOR_BYTES), detail)


def _presence(sizes: Mapping[str, int], nodes: NodeTable) -> _Presence:
    """If nodes differ about the size, the first one counts."""
    rows = np.fromiter(map(nodes.row.get, sizes), np.intp, len(sizes))
    return _Presence(sizes[nodes.names[rows[rows.argmin()]]], rows)


def _credit(image: _Presence, node_count: int) -> int:
    # An image that few nodes have counts for less, or those few would draw every replica.
    return int(image.size_bytes * (len(image.rows) / node_count))


def tagged(image: str) -> str:
    return image if ":" in image.rpartition("/")[2] else f"{image}:latest"


def _size(size_bytes: int) -> str:
    return format_amount(MEMORY, size_bytes, digits=1)
