"""Label and node selectors, as written in objects and in a hashable form for matching."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from scheduler_core.model.meta import Labels, Name, Struct

LABEL_VALUE = re.compile(r"(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?")
LABEL_VALUE_LENGTH = 63
_VALUES_SHOWN = _PARTS_SHOWN = 10
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


def label_integer(text: str) -> int | None:
    """A label value as the 64-bit integer that Gt and Lt compare, if it is one."""
    if _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63:
        return int(text)
    return None


def as_label(value: str) -> str:
    """A label value for display. Spaces and unprintable characters are made visible."""
    if len(value) > LABEL_VALUE_LENGTH:
        return f"{as_label(value[:LABEL_VALUE_LENGTH])}…"
    if value != value.strip(" "):
        return f'"{value}" (with a {"trailing" if value.endswith(" ") else "leading"} space)'
    return value if value.isascii() and value.isprintable() else ascii(value)


def shortened(parts: Sequence[object], joint: str) -> str:
    more = len(parts) - _PARTS_SHOWN
    shown = joint.join(map(str, parts[:_PARTS_SHOWN]))
    return f"{shown}{joint}{more:,} more" if more > 0 else shown


class Requirement(Struct, frozen=True, order=True, cache_hash=True):
    """One of a selector's matchExpressions or matchFields."""

    key: Name
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Whether a label's value, or None for its absence, meets the requirement."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        number = None if value is None else label_integer(value)
        bound = label_integer(self.values[0]) if len(self.values) == 1 else None
        if number is None or bound is None:
            return False
        return number > bound if self.operator == "Gt" else number < bound

    @property
    def parse_error(self) -> str:
        """Why kube-scheduler cannot parse this requirement; empty if it can."""
        if self.operator in ("In", "NotIn") and not self.values:
            return f"{self.operator} needs at least one value"
        if self.operator in ("Exists", "DoesNotExist") and self.values:
            return f"{self.operator} takes no values"
        if self.operator in ("Gt", "Lt") and (
            len(self.values) != 1 or label_integer(self.values[0]) is None
        ):
            return f"{self.operator} needs exactly one whole number"
        for value in self.values:
            if len(value) > LABEL_VALUE_LENGTH or not LABEL_VALUE.fullmatch(value):
                return f"{value!r} is not a valid label value"
        return ""

    def __str__(self) -> str:
        values = [as_label(value) for value in self.values[:_VALUES_SHOWN]]
        if more := len(self.values) - len(values):
            values.append(f"and {more:,} more")
        match self.operator, values:
            case "In", (value,):
                return f"{self.key}={value}"
            case "NotIn", (value,):
                return f"{self.key}!={value}"
            case "Exists", _:
                return self.key
            case "DoesNotExist", _:
                return f"!{self.key}"
            case (("Gt" | "Lt"), _):
                return f"{self.key}{'>' if self.operator == 'Gt' else '<'}{','.join(values)}"
        return f"{self.key} {self.operator.lower()} ({','.join(values)})"


Selector = tuple[Requirement, ...]
"""Requirements that must all hold, sorted, so that equal selectors are equal keys."""


def all_of(requirements: Iterable[Requirement]) -> Selector:
    return tuple(sorted(set(requirements)))


def equalities(labels: Mapping[str, str]) -> Selector:
    return tuple([Requirement(key, "In", (labels[key],)) for key in sorted(labels)])


def matches(selector: Selector, labels: Mapping[str, str]) -> bool:
    for requirement in selector:
        value = labels.get(requirement.key)
        # Nearly all are In, and a call would double the cost of this hot loop.
        if not (
            value in requirement.values
            if requirement.operator == "In"
            else requirement.accepts(value)
        ):
            return False
    return True


def selector_text(selector: Selector) -> str:
    return shortened(selector, ", ") or "any labels"


class LabelSelector(Struct, frozen=True):
    match_labels: Labels = {}
    match_expressions: tuple[Requirement, ...] = ()

    def compiled(self) -> Selector:
        labels = equalities(self.match_labels)
        return all_of(labels + self.match_expressions) if self.match_expressions else labels


class NodeSelectorTerm(Struct, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()

    @property
    def parse_error(self) -> str:
        """Why kube-scheduler cannot parse this term; empty if it can."""
        for field in self.match_fields:
            if field.operator not in ("In", "NotIn") or len(field.values) != 1:
                return f"{field}: matchFields takes In or NotIn with one value"
        errors = (f"{r}: {r.parse_error}" for r in self.match_expressions if r.parse_error)
        return next(errors, "")

    def __str__(self) -> str:
        return shortened(self.match_expressions + self.match_fields, ", ") or "an empty term"


class NodeSelector(Struct, frozen=True):
    """A node selector. A node must match at least one of its terms."""

    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()

    def __str__(self) -> str:
        return shortened(self.node_selector_terms, " or ") or "no terms"


class PodSelector(NamedTuple):
    """Selects pods by namespace and labels. `namespaces` is None for all namespaces."""

    namespaces: frozenset[str] | None
    labels: Selector
    skip_terminating: bool = False

    def selects(self, namespace: str, labels: Mapping[str, str], terminating: bool = False) -> bool:
        return (
            (self.namespaces is None or namespace in self.namespaces)
            and not (terminating and self.skip_terminating)
            and matches(self.labels, labels)
        )
