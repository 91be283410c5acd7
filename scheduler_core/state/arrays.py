"""The array types. Unless said otherwise, an array has one element a node."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Ints = NDArray[np.signedinteger[Any]]
Floats = NDArray[np.float64]

A = TypeVar("A", bound=NDArray[Any])


def frozen(array: A) -> A:
    """Cached arrays are shared, so a plugin that writes to one must fail at once."""
    array.flags.writeable = False
    return array


def rows_of(mask: Mask) -> list[int]:
    rows: list[int] = np.flatnonzero(mask).tolist()
    return rows
