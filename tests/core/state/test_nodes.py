"""A node table that was updated is as one built from scratch."""

from random import Random

from scheduler_core.model.meta import ObjectMeta
from scheduler_core.model.node import Image, Node, NodeStatus
from scheduler_core.state.nodes import NodeTable


def test_images_as_nodes_come_go_and_pull_them():
    random = Random(1)

    def some_node(name):
        images = tuple(
            Image(names=tuple(random.sample("abcdef", 2)), size_bytes=random.randint(1, 2))
            for _ in range(random.randrange(3))
        )
        return Node(ObjectMeta(name), status=NodeStatus(images=images))

    def listed(table):
        found = {}
        for node in table.objects:
            for image in node.status.images:
                for name in image.names:
                    found.setdefault(name, {}).setdefault(node.name, image.size_bytes)
        return found

    tables = [NodeTable(map(some_node, "123"))]
    for _ in range(300):
        table, node = random.choice(tables[-3:]), some_node(random.choice("1234"))
        if node.name in table.row and random.random() < 0.7:
            tables.append(table.replacing(node))
        else:
            others = [each for each in table.objects if each.name != node.name]
            tables.append(NodeTable(others + [node] * random.randrange(2), table))
        read = random.choice(tables[-4:])
        assert read.images.by_name == listed(read)
