"""NumPy array types and helpers. Unless stated otherwise, an array has one element per node."""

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


def rows_of(mask: Mask) -> list[int]:
    rows: list[int] = np.flatnonzero(mask).tolist()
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
