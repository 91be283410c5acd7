"""CEL selectors, each evaluated once for all the devices that look the same to it."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from scheduler_core.model.devices import Device, DeviceAttribute
from scheduler_core.plugins.dynamic_resources.cel_syntax import respell

if TYPE_CHECKING:
    import cel

Reads = frozenset[str] | None
"""The unqualified names of the attributes and capacities that matter; None if all do."""

_BUILT_IN = re.compile(
    r"\W.*|_\W.*|size|contains|startsWith|endsWith|matches|u?int|double|string|bytes|dyn|type"
    r"|timestamp|duration|get[A-Z]\w+|of|ofNonZeroValue|none|hasValue|value|or|orValue"
)


class Look(NamedTuple):
    """A device as far as some expressions can see it. Serial numbers seldom are part of that."""

    driver: str
    attributes: tuple[tuple[str, DeviceAttribute], ...]
    capacity: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, driver: str, device: Device, reads: Reads) -> "Look":
        return cls(
            driver,
            tuple([pair for pair in device.attributes.items() if _is_read(pair[0], reads)]),
            tuple([(n, c.value.text) for n, c in device.capacity.items() if _is_read(n, reads)]),
        )

    def narrowed(self, reads: Reads) -> "Look":
        return Look(
            self.driver,
            tuple([pair for pair in self.attributes if _is_read(pair[0], reads)]),
            tuple([pair for pair in self.capacity if _is_read(pair[0], reads)]),
        )

    def attribute(self, qualified: str) -> DeviceAttribute | None:
        """A name without a domain belongs to the driver's."""
        own = dict(self.attributes)
        return own.get(qualified) or own.get(qualified.removeprefix(f"{self.driver}/"))


def _is_read(name: str, reads: Reads) -> bool:
    return reads is None or name.rpartition("/")[2] in reads


@dataclass(frozen=True, slots=True)
class Failure:
    """Why an expression has no answer."""

    text: str


class _Compiled(NamedTuple):
    program: "cel.Program | Failure"
    reads: Reads = frozenset()
    functions: tuple[str, ...] = ()


def names_read(expression: str) -> Reads:
    return _compile(expression).reads


def evaluate(expression: str, look: Look) -> bool | Failure:
    return _evaluate(expression, look.narrowed(names_read(expression)))


@lru_cache(maxsize=1024)
def _compile(expression: str) -> _Compiled:
    # Importing the library takes longer than explaining most pods does.
    from scheduler_core.plugins.dynamic_resources import cel_library as cel
    from scheduler_core.plugins.dynamic_resources.cel_functions import FUNCTIONS

    try:
        text, reads = respell(expression)
        program = cel.compile(text)
    except ValueError as error:
        problem = re.search(r"ERROR: <input>:\d+:\d+: (.*)", str(error))
        return _Compiled(Failure(f"CEL compile error: {problem[1] if problem else error}"))
    called = set(program.functions())
    ours = {name: name.rpartition(".")[2] for name in FUNCTIONS}
    for name in sorted(called.difference(ours.values())):
        if not _BUILT_IN.fullmatch(name):
            return _Compiled(Failure(f"CEL compile error: kscheduler has no function {name}()"))
    return _Compiled(program, reads, tuple([name for name in ours if ours[name] in called]))


@lru_cache(maxsize=65536)
def _evaluate(expression: str, look: Look) -> bool | Failure:
    from scheduler_core.plugins.dynamic_resources import cel_library as cel
    from scheduler_core.plugins.dynamic_resources.cel_functions import FUNCTIONS, Meter

    program, _, functions = _compile(expression)
    if isinstance(program, Failure):
        return program
    meter = Meter()
    try:
        charged = {name: meter.charging(FUNCTIONS[name]) for name in functions}
        result = program.execute(cel.Context({"device": _device(look)}, charged))
        meter.charge(0)  # `||` and `&&` may have swallowed the meter's error
    except KeyError as error:
        return Failure(f"CEL runtime error: no such key: {error.args[0]}")
    except Exception as error:  # the library has a Python type for each kind of CEL error
        return Failure(f"CEL runtime error: {_gist(str(error))}")
    if isinstance(result, bool):
        return result
    return Failure("CEL runtime error: the result is neither true nor false")


def _gist(message: str) -> str:
    """Without the library's advice, which is for its programmers, and our helpers' names."""
    if "no such overload" in message.lower():
        return "no such overload"
    message = re.sub(r"^Function '[^']*' error: (Python function call failed: \w+: )?", "", message)
    return message.partition(". Check ")[0][:200]


def _device(look: Look) -> dict[str, Any]:
    from scheduler_core.plugins.dynamic_resources.cel_functions import quantity, version

    device: dict[str, Any] = {"driver": look.driver, "attributes": {}, "capacity": {}}

    def put(part: str, qualified: str, value: object) -> None:
        domain, _, name = qualified.rpartition("/")
        device[part].setdefault(domain or look.driver, {})[name] = value

    for name, attribute in look.attributes:
        release = attribute.version
        put("attributes", name, attribute.value if release is None else version(release))
    for name, text in look.capacity:
        put("capacity", name, quantity(text))
    return device
