"""Finding, among many selectors, those that match one set of labels."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Generic, TypeVar

from scheduler_core.model.selectors import Selector, matches
from scheduler_core.state.containers import Buckets

K = TypeVar("K", bound=Hashable)

_Anchor = tuple[str, str] | None


class SelectorIndex(Generic[K]):
    """Files each selector under a label that it insists on, so most are never looked at."""

    def __init__(self) -> None:
        self._filed: Buckets[_Anchor, K, Selector] = Buckets()

    def add(self, key: K, selector: Selector) -> None:
        options = _anchor_options(selector)
        # The emptiest shelf keeps a label that every pod has from collecting every selector.
        emptiest = min(options, key=lambda anchors: sum(len(self._filed[a]) for a in anchors))
        for anchor in emptiest:
            self._filed.put(anchor, key, selector)

    def remove(self, key: K, selector: Selector) -> None:
        for anchors in _anchor_options(selector):
            for anchor in anchors:
                self._filed.discard(anchor, key)

    def matching(self, labels: Mapping[str, str]) -> Iterator[K]:
        for anchor in (None, *labels.items()):
            for key, selector in self._filed[anchor].items():
                if matches(selector, labels):
                    yield key

    def fork(self) -> "SelectorIndex[K]":
        twin: SelectorIndex[K] = SelectorIndex()
        twin._filed = self._filed.fork()
        return twin


def _anchor_options(selector: Selector) -> list[list[_Anchor]]:
    options: list[list[_Anchor]] = [
        [(requirement.key, value) for value in requirement.values]
        for requirement in selector
        if requirement.operator == "In"
    ]
    return options or [[None]]
