"""Kubernetes quantities such as `500m`, `1.5Gi` and `1e9`."""

import math
import re
from fractions import Fraction
from functools import lru_cache

CPU = "cpu"
MEMORY = "memory"
EPHEMERAL_STORAGE = "ephemeral-storage"
PODS = "pods"
HUGEPAGES_PREFIX = "hugepages-"

# Scores multiply amounts by 100 in 64-bit columns. This is 64 PiB, beyond any real node.
MAX_AMOUNT = 2**56

_BINARY = {unit: 1024**power for power, unit in enumerate(("Ki", "Mi", "Gi", "Ti", "Pi", "Ei"), 1)}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_FORM = re.compile(r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))(?:[eE]([+-]?[0-9]{1,2})|([A-Za-z]*))")
_MAX_LENGTH = 64
_NANOS = {"n": 1, "m": 10**6, "": 10**9} | {unit: size * 10**9 for unit, size in _BINARY.items()}
_WHOLE = re.compile(r"([0-9]{1,30})(n|m|[KMGTPE]i|)")


class Quantity:
    """A resource quantity: its text, and its value in thousandths, rounded up as the API does."""

    __slots__ = ("milli", "text")

    def __init__(self, text: str, milli: int) -> None:
        self.text = text
        self.milli = milli

    @classmethod
    def from_milli(cls, milli: int) -> "Quantity":
        return cls(f"{milli}m" if milli % 1000 else str(milli // 1000), milli)

    @property
    def value(self) -> int:
        """Whole units, rounded up."""
        return -(-self.milli // 1000)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Quantity) and self.milli == other.milli

    def __hash__(self) -> int:
        return hash(self.milli)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Quantity({self.text!r})"


ResourceList = dict[str, Quantity]


def exact_value(text: str) -> Fraction:
    """The number that a quantity stands for. Raises ValueError if it is not one."""
    found = _FORM.fullmatch(text) if len(text) <= _MAX_LENGTH else None
    if found:
        number, exponent, unit = Fraction(found[1]), found[2], found[3]
        if exponent:
            return number * Fraction(10) ** int(exponent)
        if unit in _BINARY:
            return number * Fraction(_BINARY[unit])
        if unit in _DECIMAL:
            return number * Fraction(10) ** _DECIMAL[unit]
    raise ValueError(f"{text[:_MAX_LENGTH]!r} is not a quantity (such as 2, 500m, 128Mi or 1G)")


@lru_cache(maxsize=16384)
def parse_quantity(text: str) -> Quantity:
    text = text.strip()
    if whole := _WHOLE.fullmatch(text):
        # Measured use is never the same twice, and fractions would take most of its reading.
        return Quantity(text, -(-int(whole[1]) * _NANOS[whole[2]] // 10**6))
    value = exact_value(text)
    if value < 0:
        raise ValueError(f"{text!r} is negative")
    return Quantity(text, math.ceil(value * 1000))


def to_amount(resource: str, milli: int) -> int:
    """Thousandths in the scheduler's unit: millicores for CPU, whole units for the rest."""
    return min(milli if resource == CPU else -(-milli // 1000), MAX_AMOUNT)


def is_bytes(resource: str) -> bool:
    return resource in (MEMORY, EPHEMERAL_STORAGE, "storage") or resource.startswith(
        HUGEPAGES_PREFIX
    )


def is_extended(resource: str) -> bool:
    """Whether a resource is a vendor's, such as `nvidia.com/gpu`."""
    return "/" in resource and "kubernetes.io/" not in resource


def is_gpu(resource: str) -> bool:
    return resource.endswith(("/gpu", "/vgpu")) or resource == "gpu.intel.com/i915"


def resource_title(resource: str) -> str:
    return "CPU" if resource == CPU else resource


def format_amount(resource: str, amount: int, digits: int = 2) -> str:
    """An amount in the scheduler's unit, for people: `1.5` cores, `3.25Gi`, `4`."""
    if resource == CPU:
        return _trim(amount / 1000, 3)
    if is_bytes(resource):
        for unit, size in reversed(_BINARY.items()):
            if abs(amount) >= size:
                return _trim(amount / size, digits) + unit
    return str(amount)


def format_apart(resource: str, first: int, second: int) -> tuple[str, str]:
    """Two amounts, with enough digits that unequal ones never read the same."""
    for digits in (2, 4):
        pair = format_amount(resource, first, digits), format_amount(resource, second, digits)
        if pair[0] != pair[1] or first == second:
            return pair
    return str(first), str(second)


def _trim(number: float, digits: int) -> str:
    return f"{number:.{digits}f}".rstrip("0").rstrip(".")
