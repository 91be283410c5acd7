"""Which nodes have each image."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from scheduler_core.model.node import Image, Node


class NodeImages:
    """Nodes list up to 50 images each, so only those that differ from `earlier` are read."""

    def __init__(self, nodes: Sequence[Node], earlier: "NodeImages | None" = None) -> None:
        self._nodes = nodes
        # One that was never read is passed over, or a chain of them would grow without end.
        self._earlier: NodeImages | None = earlier and (earlier._earlier or earlier)

    @cached_property
    def by_name(self) -> dict[str, Mapping[str, int]]:
        """For each image, the nodes that have it, each with the size that it reports."""
        earlier, self._earlier = self._earlier, None
        found = earlier.by_name.copy() if earlier else {}
        before, after = earlier._by_node if earlier else {}, self._by_node
        changed: dict[str, dict[str, int]] = {}
        for node in after.keys() | before.keys():
            if (old := before.get(node, ())) is (new := after.get(node, ())):
                continue
            sizes = _sizes(new)
            for name in dict(_sizes(old).items() ^ sizes.items()) if old else sizes:
                if name not in changed:
                    changed[name] = dict(found.pop(name)) if name in found else {}
                if name in sizes:
                    changed[name][node] = sizes[name]
                else:
                    del changed[name][node]
        found.update({name: on for name, on in changed.items() if on})
        return found

    @cached_property
    def _by_node(self) -> dict[str, tuple[Image, ...]]:
        return {node.metadata.name: node.status.images for node in self._nodes}


def _sizes(images: tuple[Image, ...]) -> dict[str, int]:
    return {name: image.size_bytes for image in reversed(images) for name in image.names}
