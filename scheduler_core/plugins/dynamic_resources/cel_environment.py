"""Compiles and runs CEL with the functions that Kubernetes adds, within a cost limit.

The library takes no custom types, so a quantity or a version is a map with one entry, in a form
that makes `==` compare by value. Functions named with a leading `_` serve `cel_macros`.

The library is cel-rust. cel-expr-python has the macros built in, but its maps cannot have a
default, it cannot limit memory or time, and its fixed limits of 32 levels and 10,000 iterations
refuse selectors that Kubernetes accepts.
"""

import logging
import operator
import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import cel
from cel import OptionalValue, stdlib
from semver import Version

from scheduler_core.model.quantity import exact_value
from scheduler_core.plugins.dynamic_resources.cel_macros import expand

# Far beyond what looking at a device's 32 attributes takes, and yet a fraction of a second.
MAX_COST = 100_000

_QUANTITY, _VERSION = "<quantity>", "<semver>"

_BUILT_IN = re.compile(
    r"\W.*|_\W.*|size|contains|startsWith|endsWith|matches|u?int|double|string|bytes|dyn|type"
    r"|timestamp|duration|get[A-Z]\w+|of|ofNonZeroValue|none|hasValue|value|or|orValue"
)

Boxed = dict[str, str]

# The library warns of each error in these functions, though it raises them as well.
logging.getLogger("cel").setLevel(logging.ERROR)


class Program:
    """A compiled expression. Its errors are ValueErrors, worded for the selector's author."""

    def __init__(self, expression: str) -> None:
        try:
            text, self.reads = expand(expression)
            self._program = cel.compile(text)
        except ValueError as error:
            problem = re.search(r"ERROR: <input>:\d+:\d+: (.*)", str(error))
            raise ValueError(problem[1] if problem else str(error)) from None
        called = set(self._program.functions())
        ours = {name: name.rpartition(".")[2] for name in _FUNCTIONS}
        for name in sorted(called.difference(ours.values())):
            if not _BUILT_IN.fullmatch(name):
                raise ValueError(f"kscheduler has no function {name}()")
        self._functions = [name for name in ours if ours[name] in called]

    def run(self, variables: dict[str, Any]) -> object:
        meter = _CostMeter()
        charged = {name: meter.charging(_FUNCTIONS[name]) for name in self._functions}
        try:
            result = self._program.execute(cel.Context(variables, charged))
        except KeyError as error:
            raise ValueError(f"no such key: {error.args[0]}") from None
        except Exception as error:  # the library has a Python type for each kind of CEL error
            raise ValueError(_gist(str(error))) from None
        meter.charge(0)  # `||` and `&&` may have swallowed the meter's error
        return result


def _gist(message: str) -> str:
    """Without the library's advice, which is for its programmers, and our helpers' names."""
    if "no such overload" in message.lower():
        return "no such overload"
    message = re.sub(r"^Function '[^']*' error: (Python function call failed: \w+: )?", "", message)
    return message.partition(". Check ")[0][:200]


class _CostMeter:
    """Stops an evaluation that loops over, or builds, too much. Nothing else can interrupt it."""

    def __init__(self) -> None:
        self.spent = 0

    def charge(self, cost: int) -> None:
        self.spent += cost
        if self.spent > MAX_COST:
            raise ValueError("cost limit exceeded")

    def charging(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def charged(*arguments: Any) -> Any:
            self.charge(1)
            if function in (stdlib.replace, stdlib.join):  # these multiply sizes, so pay first
                self.charge(len(arguments[0]) * len(arguments[-1 if len(arguments) < 3 else 2]))
            result = function(*arguments)
            self.charge(_size(result))
            return result

        return charged


def _size(value: Any) -> int:
    if isinstance(value, OptionalValue):
        return _size(_each(value))
    if isinstance(value, list | dict):
        return 1 + sum(map(_size, value.values() if isinstance(value, dict) else value))
    return 1 + len(value) // 10 if isinstance(value, str | bytes) else 1


def quantity(text: str) -> Boxed:
    return {_QUANTITY: str(exact_value(text))}


def version(text: str, normalize: bool = False) -> Boxed:
    if normalize:
        core, rest = re.split(r"(?=[-+]|\Z)", text.removeprefix("v"), maxsplit=1)
        numbers = [part.lstrip("0") or part[:1] for part in core.split(".")]
        text = ".".join(numbers + ([] if rest else ["0"] * (3 - len(numbers)))) + rest
    return {_VERSION: str(Version.parse(text).replace(build=None))}


def _unbox(value: Any, kind: str) -> str:
    if not isinstance(value, dict) or kind not in value:
        raise TypeError("no such overload")
    return str(value[kind])


def _amount(value: Any) -> Fraction:
    return Fraction(_unbox(value, _QUANTITY))


def _release(value: Any) -> Version:
    return Version.parse(_unbox(value, _VERSION))


def _compare(left: Any, right: Any) -> int:
    if isinstance(left, dict) and _VERSION in left:
        return _release(left).compare(_release(right))
    return _sign(_amount(left) - _amount(right))


def _sign(number: Fraction) -> int:
    return (number > 0) - (number < 0)


def _arithmetic(combine: Callable[[Fraction, Fraction], Fraction]) -> Callable[[Any, Any], Boxed]:
    def apply(left: Any, right: Any) -> Boxed:
        other = Fraction(right) if type(right) is int else _amount(right)
        return {_QUANTITY: str(combine(_amount(left), other))}

    return apply


def _is_integer(value: Any) -> bool:
    return _amount(value).denominator == 1 and abs(_amount(value)) < 2**63


def _as_integer(value: Any) -> int:
    if not _is_integer(value):
        raise ValueError("cannot convert value to integer")
    return int(_amount(value))


def _parses(parse: Callable[..., Boxed]) -> Callable[..., bool]:
    def check(*arguments: Any) -> bool:
        try:
            return bool(parse(*arguments))
        except ValueError:
            return False

    return check


def _index_of(within: Any, wanted: Any, *offset: int) -> int:
    if isinstance(within, list):
        return within.index(wanted) if wanted in within else -1
    return stdlib.index_of(within, wanted, *offset)


def _maybe(holder: Any, key: Any) -> OptionalValue:
    if isinstance(holder, OptionalValue):
        return _maybe(holder.value(), key) if holder.has_value() else holder
    if isinstance(holder, list | dict) and key in (
        holder if isinstance(holder, dict) else range(len(holder))
    ):
        return OptionalValue.of(holder[key])
    return OptionalValue.none()


def _each(items: Any) -> Any:
    if isinstance(items, OptionalValue):
        return [items.value()] if items.has_value() else []
    return items


def _pairs(items: Any) -> list[list[Any]]:
    return [list(pair) for pair in (items.items() if isinstance(items, dict) else enumerate(items))]


def _plain(value: Any) -> Any:
    """Comparing a version or a quantity with a string is an error upstream, and not just false."""
    if isinstance(value, dict) and (_VERSION in value or _QUANTITY in value):
        raise TypeError("no such overload")
    return value


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **stdlib.EXTENSIONS["core"],
    **stdlib.EXTENSIONS["strings"],
    **stdlib.EXTENSIONS["sets"],
    "first": stdlib.first,
    "last": stdlib.last,
    "indexOf": _index_of,
    "isSorted": lambda items: items == sorted(items),
    "quantity": quantity,
    "isQuantity": _parses(quantity),
    "sign": lambda value: _sign(_amount(value)),
    "add": _arithmetic(operator.add),
    "sub": _arithmetic(operator.sub),
    "isInteger": _is_integer,
    "asInteger": _as_integer,
    "asApproximateFloat": lambda value: float(_amount(value)),
    "semver": version,
    "isSemver": _parses(version),
    "major": lambda value: _release(value).major,
    "minor": lambda value: _release(value).minor,
    "patch": lambda value: _release(value).patch,
    "compareTo": _compare,
    "isGreaterThan": lambda left, right: _compare(left, right) > 0,
    "isLessThan": lambda left, right: _compare(left, right) < 0,
    "_domain": lambda domains, name: domains.get(name, {}),
    "_maybe": _maybe,
    "_flat": lambda nested: nested.or_value(OptionalValue.none()),
    "_each": _each,
    "_pairs": _pairs,
    "_plain": _plain,
}
