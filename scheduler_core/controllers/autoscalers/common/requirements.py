"""What is known of the labels of a node that does not exist yet: for each, the possible values."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from scheduler_core.model.karpenter import NodeRequirement
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_spec import node_terms
from scheduler_core.model.selectors import Requirement, as_label, label_integer
from scheduler_core.model.text import listed

_NO_BOUND = 2**63


class Allowed(NamedTuple):
    """The values that one label may have. With the defaults, any or none."""

    only: frozenset[str] | None = None
    excluded: frozenset[str] = frozenset()
    low: int = -_NO_BOUND
    high: int = _NO_BOUND
    absent: bool = True
    """Whether the node may lack the label."""

    @classmethod
    def one_of(cls, values: Iterable[str]) -> "Allowed":
        return cls(frozenset(values), absent=False)

    @classmethod
    def by(cls, rule: Requirement | NodeRequirement) -> "Allowed":
        match rule.operator:
            case "In":
                return cls.one_of(rule.values)
            case "NotIn":
                return cls(excluded=frozenset(rule.values))
            case "Exists":
                return cls(absent=False)
            case "DoesNotExist":
                return ABSENT
        bound = label_integer(rule.values[0]) if len(rule.values) == 1 else None
        if bound is None:
            return cls.one_of(())
        if rule.operator in ("Gt", "Gte"):
            return cls(low=bound + (rule.operator == "Gt"), absent=False)
        return cls(high=bound - (rule.operator == "Lt"), absent=False)

    def accepts(self, value: str | None) -> bool:
        if value is None:
            return self.absent
        if self.only is not None:
            return value in self.only
        if self.low == -_NO_BOUND and self.high == _NO_BOUND:
            return value not in self.excluded
        number = label_integer(value)
        return number is not None and self.low <= number <= self.high and value not in self.excluded

    def both(self, other: "Allowed") -> "Allowed":
        absent = self.absent and other.absent
        if self.only is not None:
            return Allowed(frozenset(filter(other.accepts, self.only)), absent=absent)
        if other.only is not None:
            return other.both(self)
        low, high = max(self.low, other.low), min(self.high, other.high)
        if low > high:
            return Allowed.one_of(())
        return Allowed(None, self.excluded | other.excluded, low, high, absent)

    @property
    def impossible(self) -> bool:
        return not self.absent and self.only == frozenset()

    @property
    def single(self) -> str | None:
        return next(iter(self.only)) if self.only and len(self.only) == 1 else None

    def example(self) -> str | None:
        """One of its values, if it has any."""
        if self.only is not None:
            return min(self.only, default=None)
        first = max(self.low, min(0, self.high - len(self.excluded)))
        return next(
            filter(self.accepts, map(str, range(first, first + len(self.excluded) + 1))), None
        )

    def describe(self, key: str) -> str:
        """`zone=a or b`, `arch other than arm64`."""
        if self.only == frozenset():
            return f"no label {key}" if self.absent else f"a value of {key} that cannot exist"
        if self.only:
            return f"{key}={listed(map(as_label, sorted(self.only)), 4, 'or')}"
        parts = [f"of {self.low} or more"] * (self.low > -_NO_BOUND)
        parts += [f"of {self.high} or less"] * (self.high < _NO_BOUND)
        if self.excluded:
            parts.append(f"other than {listed(map(as_label, sorted(self.excluded)), 4, 'or')}")
        return f"{key} {' and '.join(parts)}" if parts else f"the label {key}"


ANY = Allowed()
ABSENT = Allowed(frozenset())

Requirements = Mapping[str, Allowed]


def merged(*parts: Iterable[tuple[str, Allowed]]) -> dict[str, Allowed]:
    found: dict[str, Allowed] = {}
    for part in parts:
        for key, allowed in part:
            found[key] = found[key].both(allowed) if key in found else allowed
    return found


def of_labels(labels: Mapping[str, str]) -> Iterator[tuple[str, Allowed]]:
    return ((key, Allowed.one_of((value,))) for key, value in labels.items())


def of_rules(rules: Iterable[Requirement | NodeRequirement]) -> Iterator[tuple[str, Allowed]]:
    return ((rule.key, Allowed.by(rule)) for rule in rules)


def selections_of_pod(pod: Pod) -> list[Requirements]:
    """Its nodeSelector with each term of its required node affinity. A node must meet one."""
    terms = [term.match_expressions for term in node_terms(pod.spec)] or [()]
    return [merged(of_labels(pod.spec.node_selector), of_rules(rules)) for rules in terms]


def are_met(requirements: Requirements, labels: Mapping[str, str]) -> bool:
    return all(allowed.accepts(labels.get(key)) for key, allowed in requirements.items())
