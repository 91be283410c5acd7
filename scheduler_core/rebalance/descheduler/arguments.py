"""Argument types that several parts of a DeschedulerPolicy share."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from scheduler_core.framework.config import ConfigStruct
from scheduler_core.model.errors import InputError
from scheduler_core.model.meta import Name
from scheduler_core.model.selectors import Requirement, Selector, all_of, equalities

Seconds = Annotated[int, Meta(ge=0, le=2**62)]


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
