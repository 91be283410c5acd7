"""Why a node's devices cannot satisfy a pod's requests, and the text that explains it."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from scheduler_core.model.devices import MAX_DEVICES_PER_CLAIM
from scheduler_core.model.text import counted, listed
from scheduler_core.plugins.dynamic_resources.allocator import DeviceMatches, could_allocate
from scheduler_core.plugins.dynamic_resources.device_index import DeviceIndex
from scheduler_core.plugins.dynamic_resources.request import (
    Constraint,
    Request,
    Requests,
    SubRequest,
)

_MAX_SELECTOR_TEXT = 120
_OPERAND = r"""\((?:quantity|semver)\(["']([\w.+-]+)["']\)\)"""
_SUBJECT = r"(?<![!\w.)\]])(\w+)"
_SHORTHANDS = [
    (r"\s+", " "),
    (
        r"""device\.(?:attributes|capacity)\[["'][\w.-]+["']\](?:\.(\w+)\b(?!\()|\["(\w+)"\])""",
        r"\1\2",
    ),
    (rf"{_SUBJECT}\.compareTo{_OPERAND} ?([<>]=?|[=!]=) ?0(?![\w.])", r"\1\3\2"),
    (rf"{_SUBJECT}\.isGreaterThan{_OPERAND}", r"\1>\2"),
    (rf"{_SUBJECT}\.isLessThan{_OPERAND}", r"\1<\2"),
]

Shortage = Literal["class", "match", "few", "busy", "limit"]
"""No device of the class; none that matches; too few; too few free; more than a claim holds."""


class Finding(NamedTuple):
    """One reason why allocation failed. It names no node, so equivalent nodes share it."""

    kind: Shortage | Literal["alternatives", "together", "constraint", "timeout"]
    request: Request = ()
    constraints: tuple[Constraint, ...] = ()


def shortage_of(sub: SubRequest, matches: DeviceMatches) -> Shortage | None:
    """What stands in the way of this subrequest, even if it were the only one."""
    amount = matches.amount(sub)
    if amount > MAX_DEVICES_PER_CLAIM:
        return "limit"
    if not matches.of(sub):
        return "match" if matches.of(sub._replace(selectors=())) else "class"
    if len(matches.of(sub)) < amount:
        return "few"
    return "busy" if len(matches.free(sub)) < amount else None


def diagnose(requests: Requests, matches: DeviceMatches) -> tuple[Finding, ...]:
    """At least one finding, for requests that could not be met."""
    findings = []
    for request in requests:
        shortages = [shortage for sub in request if (shortage := shortage_of(sub, matches))]
        if len(shortages) == len(request):
            findings.append(Finding(shortages[0] if len(request) == 1 else "alternatives", request))
    if findings:
        return tuple(findings)
    constraints = requests.constraints
    try:
        if not constraints or not could_allocate(_keeping(requests, None), matches):
            return (Finding("together"),)
        alone = [c for c in constraints if not could_allocate(_keeping(requests, c), matches)]
    except TimeoutError:
        alone = []
    culprits: list[tuple[Constraint, ...]] = [(each,) for each in alone] or [tuple(constraints)]
    return tuple([Finding("constraint", constraints=each) for each in culprits])


def _keeping(requests: Requests, kept: Constraint | None) -> Requests:
    """The requests without any other constraint."""
    return Requests(
        tuple(
            sub._replace(constraints=tuple(c for c in sub.constraints if c == kept))
            for sub in request
        )
        for request in requests
    )


def selector_text(expressions: Sequence[str]) -> str:
    """`memory>=40Gi` for the usual comparisons. Anything else stays CEL."""
    parts = []
    for text in expressions:
        for pattern, short in _SHORTHANDS:
            text = re.sub(pattern, short, text.strip())
        parts.append(f"({text})" if len(expressions) > 1 and re.search(r"\|\||\?", text) else text)
    text = " and ".join(parts)
    return text if len(text) <= _MAX_SELECTOR_TEXT else f"{text[: _MAX_SELECTOR_TEXT - 1]}…"


def caption(finding: Finding, requests: Requests) -> str:
    """The short text that all the nodes with this finding share."""
    match finding.kind:
        case "timeout":
            return "a device search that timed out"
        case "together":
            return "too few free devices for all requests at once"
        case "constraint":
            return _constraint_caption(finding.constraints, requests)
        case "alternatives":
            return f"no alternative of device request {finding.request[0].request} available"
    sub = finding.request[0]
    match finding.kind:
        case "limit":
            return f"more than {MAX_DEVICES_PER_CLAIM} devices wanted in one claim"
        case "class":
            return f"no device of class {sub.class_name}"
        case "match":
            return f"no device {_description(sub)}"
        case "few":
            return f"fewer than {sub.amount} devices {_description(sub)}"
    if sub.amount is None:
        return f"not every device {_description(sub)} free"
    if sub.amount == 1:
        return f"no free device {_description(sub)}"
    return f"fewer than {sub.amount} free devices {_description(sub)}"


def detail(finding: Finding, requests: Requests, matches: DeviceMatches, index: DeviceIndex) -> str:
    """The finding with one node's counts and claims."""
    if finding.kind == "constraint":
        facts = "; ".join(_values(each, requests, matches) for each in finding.constraints)
        text = f"{caption(finding, requests)}: {facts}"
    elif finding.kind == "together":
        text = _contention(requests, matches)
    else:
        text = "; or ".join(_shortfall(sub, matches, index) for sub in finding.request)
        text = f"{_claim(finding.request[0].claim, matches)} needs {text}"
    return text + "".join(
        f"; pool {pool} has {len(pool.slices)} of its {counted(pool.expected_slices, 'slice')}"
        for pool in matches.node.pools
        if not pool.complete
    )


def _claim(position: int, matches: DeviceMatches) -> str:
    return f"claim {matches.claims[position].partition('/')[2]}"


def _description(sub: SubRequest) -> str:
    selectors = f" with {selector_text(sub.selectors)}" if sub.selectors else ""
    return f"of class {sub.class_name}{selectors}"


def _need(sub: SubRequest) -> str:
    return f"{sub.amount or 'all'} {_description(sub)}"


def _shortfall(sub: SubRequest, matches: DeviceMatches, index: DeviceIndex) -> str:
    devices, shortage = matches.node.devices, shortage_of(sub, matches)
    if shortage == "limit":
        facts = f"a claim holds at most {MAX_DEVICES_PER_CLAIM}"
    elif not devices:
        facts = "no ResourceSlice offers the node a device"
    elif shortage == "class":
        facts = f"the node has {counted(len(devices), 'device')}, none of that class"
    elif shortage == "match":
        facts = f"the node has {len(matches.of(sub._replace(selectors=()))):,}, none matching"
    else:
        found, free = matches.of(sub), matches.free(sub)
        facts = f"{len(found):,} {'matches' if len(found) == 1 else 'match'}, {len(free):,} free"
        if holders := index.holders(devices[at] for at in found.keys() - set(free)):
            facts += f" (held by {listed(holders)})"
    return f"{_need(sub)}; {facts}"


def _contention(requests: Requests, matches: DeviceMatches) -> str:
    needs = listed((" or ".join(map(_need, request)) for request in requests), most=4)
    free = {at for sub in requests.subrequests for at in matches.free(sub)}
    text = (
        f"needs {needs}; each would fit alone, but not all from the {len(free):,} free that match"
    )
    if len(free) > MAX_DEVICES_PER_CLAIM:
        text += f" within the limit of {MAX_DEVICES_PER_CLAIM} a claim"
    return text


def _short(constraint: Constraint) -> str:
    return constraint.attribute.rpartition("/")[2]


def _constraint_caption(constraints: Sequence[Constraint], requests: Requests) -> str:
    names = listed(dict.fromkeys(map(_short, constraints)))
    bound = [r for r in requests if any(constraints[0] in sub.constraints for sub in r)]
    amount = bound[0][0].amount if len(requests) == len(bound) == len(bound[0]) == 1 else None
    if amount == 1:
        return f"no free device has {names}"
    return (
        f"no {amount} free devices share {names}"
        if amount
        else f"too few free devices share {names}"
    )


def _values(constraint: Constraint, requests: Requests, matches: DeviceMatches) -> str:
    """What each request under the constraint has to choose from."""
    parts = []
    for sub in requests.subrequests:
        if constraint in sub.constraints:
            views = [matches.node.devices[at].view for at in matches.free(sub)]
            values = Counter(view.attribute(constraint.attribute) for view in views)
            name = _short(constraint)
            free = listed(
                f"{number} with {name}={_value_text(value.value)}"
                if value
                else f"{number} without {name}"
                for value, number in values.most_common()
            )
            parts.append(f"{_need(sub)} (free: {free or 'none'})")
    return f"{_claim(constraint.claim, matches)} needs {listed(parts, most=4)}"


def _value_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
