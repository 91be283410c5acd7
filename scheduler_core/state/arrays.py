"""NumPy array types and helpers. Unless stated otherwise, an array has one element per node."""

from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Ints = NDArray[np.signedinteger[Any]]
Floats = NDArray[np.float64]

A = TypeVar("A", bound=NDArray[Any])


def frozen(array: A) -> A:
    """Makes an array read-only. Cached arrays are shared, so a write to one must fail at once."""
    array.flags.writeable = False
    return array


def has_any(mask: Mask) -> bool:
    """Several times as quick as `any` and `count_nonzero`, which set up in Python."""
    return 1 in mask.tobytes()


def highest(values: Ints) -> int:
    """On a few thousand elements `max` takes three times as long, most of it in setting up."""
    return values.item(values.argmax())


def lowest(values: Ints) -> int:
    return values.item(values.argmin())


def all_the_same(value: int, length: int) -> Ints:
    """A read-only array that holds its one value once."""
    return _endless(value)[:length]


def holds_one_value(values: Ints) -> bool:
    """Whether the array was made as `all_the_same` makes it."""
    return values.strides == (0,) and len(values) > 0


@lru_cache(maxsize=128)
def _endless(value: int) -> Ints:
    return np.broadcast_to(np.int64(value), 2**31)


def rows_of(mask: Mask) -> list[int]:
    rows: list[int] = mask.nonzero()[0].tolist()
    return rows


def spans(starts: Ints, lengths: Ints) -> Ints:
    """The concatenation of the ranges with these starts and lengths."""
    offsets: Ints = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    return offsets + np.arange(len(offsets))


def positions_in_runs(values: Ints) -> Ints:
    """For each element, how many equal ones stand directly before it."""
    places = np.arange(len(values))
    starts = places.copy()
    starts[1:] *= values[1:] != values[:-1]
    return places - np.maximum.accumulate(starts)
