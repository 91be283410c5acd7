"""The queue's heaps. A QueueSort may divide pods into lanes, whose order changes as pods run."""

import heapq
from collections.abc import Container, Hashable, Iterator
from typing import Any, Generic, Protocol, TypeVar


class Ticketed(Protocol):
    ticket: int
    """Names its one valid entry, since a heap cannot delete the others."""


T = TypeVar("T", bound=Ticketed)


class Lanes(Generic[T]):
    def __init__(self) -> None:
        self._heaps: dict[Hashable, list[tuple[Any, int, T]]] = {}

    def push(self, lane: Hashable, key: Any, item: T) -> None:
        heapq.heappush(self._heaps.setdefault(lane, []), (key, item.ticket, item))

    def heads(self, but: Container[Hashable] = ()) -> Iterator[tuple[Hashable, Any, T]]:
        """Each lane with its least key and that key's item."""
        for lane, heap in list(self._heaps.items()):
            while heap and heap[0][1] != heap[0][2].ticket:
                heapq.heappop(heap)
            if not heap:
                del self._heaps[lane]
            elif lane not in but:
                yield lane, heap[0][0], heap[0][2]
