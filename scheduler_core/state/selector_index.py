"""Indexes of label selectors, to find those that match a set of labels."""

import math
from collections.abc import Hashable, Iterator, Mapping
from typing import Generic, TypeVar

from scheduler_core.model.meta import KubeObject
from scheduler_core.model.selectors import Selector, matches
from scheduler_core.state.datastructures import ForkableIndex

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

LabelPath = tuple[str, ...]
"""A namespace, and then the keys and values of some labels, in the order of the keys."""
_END = ("",)
_Anchor = tuple[str, str] | None


class SelectorIndex(Generic[K]):
    """Indexes each selector under one label that it requires, so most are never evaluated."""

    def __init__(self) -> None:
        self._by_label: ForkableIndex[_Anchor, K, Selector] = ForkableIndex()

    def add(self, key: K, selector: Selector) -> None:
        # The smallest bucket, or a label that every pod has would collect every selector.
        emptiest, fewest = list[_Anchor](), math.inf
        for anchors in _anchor_options(selector):
            size = 0
            for anchor in anchors:
                size += len(self._by_label.get(anchor) or ())
            if size < fewest:
                emptiest, fewest = anchors, size
        for anchor in emptiest:
            self._by_label.put(anchor, key, selector)

    def remove(self, key: K, selector: Selector) -> None:
        for anchors in _anchor_options(selector):
            for anchor in anchors:
                self._by_label.discard(anchor, key)

    def matching(self, labels: Mapping[str, str]) -> list[K]:
        return [
            key
            for bucket in filter(None, map(self._by_label.get, (None, *labels.items())))
            for key, selector in bucket.items()
            if matches(selector, labels)
        ]

    def fork(self) -> "SelectorIndex[K]":
        twin: SelectorIndex[K] = SelectorIndex()
        twin._by_label = self._by_label.fork()
        return twin


def label_paths(namespace: str, wanted: Mapping[str, str]) -> Iterator[LabelPath]:
    """The keys in an `ObjectStore.index` of an object that selects by these labels.

    Charts give thousands of objects the same label, so no one label would do as a key.
    """
    path: LabelPath = (namespace,)
    for label in sorted(wanted.items()):
        yield (path := path + label)
    yield path + _END


def along_labels(
    paths: ForkableIndex[LabelPath, str, V], selected: KubeObject
) -> Iterator[Mapping[str, V]]:
    """The objects whose wanted labels it has, grouped by those labels. See `label_paths`."""
    labels = sorted(selected.metadata.labels.items())
    open_ends: list[tuple[LabelPath, int]] = [((selected.namespace,), 0)]
    for path, start in open_ends:
        if found := paths.get(path + _END):
            yield found
        for index in range(start, len(labels)):
            if paths.get(longer := path + labels[index]):
                open_ends.append((longer, index + 1))


def _anchor_options(selector: Selector) -> list[list[_Anchor]]:
    options: list[list[_Anchor]] = [
        [(requirement.key, value) for value in requirement.values]
        for requirement in selector
        if requirement.operator == "In"
    ]
    return options or [[None]]
