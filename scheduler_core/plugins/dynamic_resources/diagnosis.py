"""Why a node's devices do not meet a demand. The words are in `wording`."""

from typing import Literal, NamedTuple

from scheduler_core.model.devices import MAX_DEVICES_PER_CLAIM
from scheduler_core.plugins.dynamic_resources.demand import (
    Constraint,
    Demand,
    Request,
    Wish,
    constraints_of,
)
from scheduler_core.plugins.dynamic_resources.search import Matches, could_allocate

Lack = Literal["class", "match", "few", "busy", "limit"]
"""No device of the class; none that matches; too few; too few free; more than a claim holds."""


class Finding(NamedTuple):
    """Names nothing of one node, so that it holds for all the nodes that look the same."""

    kind: Lack | Literal["alternatives", "together", "constraint", "timeout"]
    request: Request = ()
    constraints: tuple[Constraint, ...] = ()


def lack_of(wish: Wish, matches: Matches) -> Lack | None:
    """What stands in the way of this wish, even if it were the only one."""
    amount = matches.amount(wish)
    if amount > MAX_DEVICES_PER_CLAIM:
        return "limit"
    if not matches.of(wish):
        return "match" if matches.of(wish._replace(selectors=())) else "class"
    if len(matches.of(wish)) < amount:
        return "few"
    return "busy" if len(matches.free(wish)) < amount else None


def diagnose(demand: Demand, matches: Matches) -> tuple[Finding, ...]:
    """At least one finding, for a demand that could not be met."""
    findings = []
    for request in demand:
        lacks = [lack for wish in request if (lack := lack_of(wish, matches))]
        if len(lacks) == len(request):
            findings.append(Finding(lacks[0] if len(request) == 1 else "alternatives", request))
    if findings:
        return tuple(findings)
    constraints = constraints_of(demand)
    try:
        if not constraints or not could_allocate(_keeping(demand, None), matches):
            return (Finding("together"),)
        alone = [c for c in constraints if not could_allocate(_keeping(demand, c), matches)]
    except TimeoutError:
        alone = []
    culprits: list[tuple[Constraint, ...]] = [(each,) for each in alone] or [tuple(constraints)]
    return tuple([Finding("constraint", constraints=each) for each in culprits])


def _keeping(demand: Demand, kept: Constraint | None) -> Demand:
    """The demand without any other constraint."""
    return tuple(
        tuple(
            wish._replace(constraints=tuple(c for c in wish.constraints if c == kept))
            for wish in request
        )
        for request in demand
    )
