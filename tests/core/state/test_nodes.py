"""A node table that was updated is as one built from scratch."""

from random import Random

from scheduler_core.model.meta import ObjectMeta
from scheduler_core.model.node import Image, Node, NodeStatus
from scheduler_core.state.nodes import NodeTable


def test_images_as_nodes_pull_and_drop_them():
    random = Random(1)

    def some_node(name):
        images = tuple(
            Image(names=tuple(random.sample("abcdef", 2)), size_bytes=random.randint(1, 2))
            for _ in range(random.randrange(3))
        )
        return Node(ObjectMeta(name), status=NodeStatus(images=images))

    table = NodeTable(map(some_node, "123"))
    for _ in range(200):
        before, table = table, table.replacing(some_node(random.choice("123")))
        assert table.images == NodeTable(table.objects).images
        assert before.images == NodeTable(before.objects).images
