"""Label selectors, as `kubectl -l` takes them."""

import re
from functools import lru_cache
from itertools import pairwise
from typing import Literal

from scheduler_core.model.errors import InputError
from scheduler_core.model.selectors import Requirement, Selector, all_of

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
