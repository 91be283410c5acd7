"""An LRU cache and a copy-on-write index."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, Generic, TypeVar

K = TypeVar("K", bound=Hashable)
M = TypeVar("M", bound=Hashable)
V = TypeVar("V")

NOTHING: Mapping[Any, Any] = MappingProxyType({})


class LRUCache:
    """A least-recently-used cache that computes a value when its key is missing."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._values: dict[Hashable, Any] = {}

    def get(self, key: Hashable, compute: Callable[[], V]) -> V:
        value: V = self._values.pop(key, NOTHING)
        if value is NOTHING:
            value = compute()
            if len(self._values) >= self._capacity:
                del self._values[next(iter(self._values))]
        self._values[key] = value
        return value

    def __len__(self) -> int:
        return len(self._values)


class ForkableIndex(Generic[K, M, V]):
    """A copy-on-write dict of dicts. A fork shares each inner dict until either side changes it."""

    def __init__(self) -> None:
        self._buckets: dict[K, dict[M, V]] = {}
        self._owned = self._buckets
        """The inner dicts that no fork shares. Until the first fork, that is all of them."""
        self._shared = False
        self.get: Callable[[K], Mapping[M, V] | None] = self._buckets.get
        """For hot loops, since it runs no Python. Do not keep it across a change."""

    def __getitem__(self, key: K) -> Mapping[M, V]:
        return self._buckets.get(key, NOTHING)

    def __contains__(self, key: K) -> bool:
        return key in self._buckets

    def __iter__(self) -> Iterator[K]:
        return iter(self._buckets)

    def put(self, key: K, member: M, value: V) -> None:
        (self._owned.get(key) or self._own(key))[member] = value

    def discard(self, key: K, member: M) -> None:
        if member in self._buckets.get(key, NOTHING):
            bucket = self._owned.get(key) or self._own(key)
            del bucket[member]
            if not bucket:
                del self._buckets[key]
                self._owned.pop(key, None)

    def fork(self) -> "ForkableIndex[K, M, V]":
        twin: ForkableIndex[K, M, V] = ForkableIndex()
        twin._buckets, twin.get = self._buckets, self.get
        twin._shared = self._shared = True
        self._owned = {}
        return twin

    def _own(self, key: K) -> dict[M, V]:
        if self._shared:
            self._buckets, self._shared = self._buckets.copy(), False
            self.get = self._buckets.get
        known = self._buckets.get(key)
        bucket = self._buckets[key] = self._owned[key] = known.copy() if known else {}
        return bucket


def distinct(items: Iterable[K]) -> list[K]:
    """The items without repeats, in their order."""
    return list(dict.fromkeys(items))
