"""Argument types that several parts of a DeschedulerPolicy share, and label selector parsing."""

import re
from functools import lru_cache
from itertools import pairwise
from typing import Annotated, Any, Literal

from msgspec import Meta

from scheduler_core.framework.config import ConfigStruct
from scheduler_core.model.errors import InputError
from scheduler_core.model.meta import Name
from scheduler_core.model.selectors import Requirement, Selector, all_of, equalities

Seconds = Annotated[int, Meta(ge=0, le=2**62)]

_KEY = r"([A-Za-z0-9][-A-Za-z0-9_./]*)"
_PRESENCE = re.compile(rf"(!?)\s*{_KEY}")
_COMPARISON = re.compile(rf"{_KEY}\s*(==?|!=|>|<)\s*(\S*)")
_MEMBERSHIP = re.compile(rf"{_KEY}\s+(in|notin)\s*\(([^()]*)\)")
_BRACKETS_OR_COMMA = re.compile(r"\([^()]*\)|,")
_OPERATORS: dict[str, Literal["In", "NotIn", "Gt", "Lt"]] = {
    "=": "In",
    "==": "In",
    "in": "In",
    "!=": "NotIn",
    "notin": "NotIn",
    ">": "Gt",
    "<": "Lt",
}


class IncludeExclude(ConfigStruct, frozen=True):
    """An include list or an exclude list, of namespaces or of owner kinds."""

    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    def check(self, field: str) -> None:
        if self.include and self.exclude:
            raise InputError("takes include or exclude, not both", field=field)

    def admits(self, *names: str) -> bool:
        if self.include:
            return any(name in self.include for name in names)
        return not (self.exclude and any(name in self.exclude for name in names))


class MatchExpression(ConfigStruct, frozen=True):
    key: Name
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[Any, ...] = ()

    @property
    def requirement(self) -> Requirement:
        return Requirement(self.key, self.operator, self.values)


class StrictSelector(ConfigStruct, frozen=True):
    """A label selector that rejects unknown fields, as a misspelt one would select every pod."""

    match_labels: dict[str, Any] = {}
    match_expressions: tuple[MatchExpression, ...] = ()

    def check(self, field: str) -> None:
        for index, expression in enumerate(self.match_expressions):
            if flaw := _flaw(expression.requirement):
                raise InputError(flaw, field=f"{field}.matchExpressions[{index}]")
        for requirement in equalities(self.match_labels):
            if flaw := _flaw(requirement):
                raise InputError(flaw, field=f"{field}.matchLabels.{requirement.key}")

    def compiled(self) -> Selector:
        expressions = (expression.requirement for expression in self.match_expressions)
        return all_of([*equalities(self.match_labels), *expressions])


def _flaw(requirement: Requirement) -> str:
    """Numbers are rejected: YAML reads an unquoted 1.10 as 1.1, so the text is already lost."""
    if all(isinstance(value, str) for value in requirement.values):
        return requirement.parse_error
    return "a label's value must be text: put it in quotes"


@lru_cache(maxsize=64)
def parse_selector(text: str) -> Selector:
    """Parses a selector as `kubectl -l` takes it. Raises InputError."""
    if not text.strip():
        return ()
    commas = [found.start() for found in _BRACKETS_OR_COMMA.finditer(text) if found[0] == ","]
    parts = (text[before + 1 : end] for before, end in pairwise([-1, *commas, len(text)]))
    return all_of(_requirement(part.strip()) for part in parts)


def _requirement(text: str) -> Requirement:
    if found := _PRESENCE.fullmatch(text):
        return Requirement(found[2], "DoesNotExist" if found[1] else "Exists")
    if found := _COMPARISON.fullmatch(text) or _MEMBERSHIP.fullmatch(text):
        values = tuple(value.strip() for value in found[3].split(","))
        requirement = Requirement(found[1], _OPERATORS[found[2]], values)
        if requirement.parse_error:
            raise InputError(requirement.parse_error)
        return requirement
    raise InputError(f"{text!r} is not a selector (such as pool=web, !gpu or zone in (a,b))")
