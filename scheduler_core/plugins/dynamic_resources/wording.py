"""Findings in words: a caption for all the nodes that share one, and the facts of each node."""

import re
from collections import Counter
from collections.abc import Sequence

from scheduler_core.model.devices import MAX_DEVICES_PER_CLAIM
from scheduler_core.model.text import counted, listed
from scheduler_core.plugins.dynamic_resources.demand import Constraint, Demand, Wish, wishes_of
from scheduler_core.plugins.dynamic_resources.diagnosis import Finding, lack_of
from scheduler_core.plugins.dynamic_resources.search import Matches
from scheduler_core.plugins.dynamic_resources.stock import Stock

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


def selector_text(expressions: Sequence[str]) -> str:
    """`memory>=40Gi` for the usual comparisons. Anything else stays CEL."""
    parts = []
    for text in expressions:
        for pattern, short in _SHORTHANDS:
            text = re.sub(pattern, short, text.strip())
        parts.append(f"({text})" if len(expressions) > 1 and re.search(r"\|\||\?", text) else text)
    text = " and ".join(parts)
    return text if len(text) <= _MAX_SELECTOR_TEXT else f"{text[: _MAX_SELECTOR_TEXT - 1]}…"


def caption(finding: Finding, demand: Demand) -> str:
    match finding.kind:
        case "timeout":
            return "a device search that timed out"
        case "together":
            return "too few free devices for all requests at once"
        case "constraint":
            return _unshared(finding.constraints, demand)
        case "alternatives":
            return f"no alternative of device request {finding.request[0].request} available"
    wish = finding.request[0]
    match finding.kind:
        case "limit":
            return f"more than {MAX_DEVICES_PER_CLAIM} devices wanted in one claim"
        case "class":
            return f"no device of class {wish.class_name}"
        case "match":
            return f"no device {_sort(wish)}"
        case "few":
            return f"fewer than {wish.amount} devices {_sort(wish)}"
    if wish.amount is None:
        return f"not every device {_sort(wish)} free"
    if wish.amount == 1:
        return f"no free device {_sort(wish)}"
    return f"fewer than {wish.amount} free devices {_sort(wish)}"


def detail(finding: Finding, demand: Demand, matches: Matches, stock: Stock) -> str:
    if finding.kind == "constraint":
        facts = "; ".join(_values(each, demand, matches) for each in finding.constraints)
        text = f"{caption(finding, demand)}: {facts}"
    elif finding.kind == "together":
        text = _contention(demand, matches)
    else:
        wishes = finding.request
        text = "; or ".join(_shortfall(wish, matches, stock) for wish in wishes)
        text = f"{_claim(wishes[0].claim, matches)} needs {text}"
    return text + "".join(
        f"; pool {pool} has {len(pool.slices)} of its {counted(pool.expected_slices, 'slice')}"
        for pool in matches.shelf.pools
        if not pool.complete
    )


def _claim(position: int, matches: Matches) -> str:
    return f"claim {matches.claims[position].partition('/')[2]}"


def _sort(wish: Wish) -> str:
    selectors = f" with {selector_text(wish.selectors)}" if wish.selectors else ""
    return f"of class {wish.class_name}{selectors}"


def _need(wish: Wish) -> str:
    return f"{wish.amount or 'all'} {_sort(wish)}"


def _shortfall(wish: Wish, matches: Matches, stock: Stock) -> str:
    slots, lack = matches.shelf.slots, lack_of(wish, matches)
    if lack == "limit":
        facts = f"a claim holds at most {MAX_DEVICES_PER_CLAIM}"
    elif not slots:
        facts = "no ResourceSlice offers the node a device"
    elif lack == "class":
        facts = f"the node has {counted(len(slots), 'device')}, none of that class"
    elif lack == "match":
        facts = f"the node has {len(matches.of(wish._replace(selectors=()))):,}, none matching"
    else:
        found, free = matches.of(wish), matches.free(wish)
        facts = f"{len(found):,} {'matches' if len(found) == 1 else 'match'}, {len(free):,} free"
        if holders := stock.holders(slots[at] for at in found.keys() - set(free)):
            facts += f" (held by {listed(holders)})"
    return f"{_need(wish)}; {facts}"


def _contention(demand: Demand, matches: Matches) -> str:
    needs = listed((" or ".join(map(_need, request)) for request in demand), most=4)
    free = {at for wish in wishes_of(demand) for at in matches.free(wish)}
    text = (
        f"needs {needs}; each would fit alone, but not all from the {len(free):,} free that match"
    )
    if len(free) > MAX_DEVICES_PER_CLAIM:
        text += f" within the limit of {MAX_DEVICES_PER_CLAIM} a claim"
    return text


def _short(constraint: Constraint) -> str:
    return constraint.attribute.rpartition("/")[2]


def _unshared(constraints: Sequence[Constraint], demand: Demand) -> str:
    names = listed(dict.fromkeys(map(_short, constraints)))
    bound = [r for r in demand if any(constraints[0] in wish.constraints for wish in r)]
    amount = bound[0][0].amount if len(demand) == len(bound) == len(bound[0]) == 1 else None
    if amount == 1:
        return f"no free device has {names}"
    return (
        f"no {amount} free devices share {names}"
        if amount
        else f"too few free devices share {names}"
    )


def _values(constraint: Constraint, demand: Demand, matches: Matches) -> str:
    """What each request under the constraint has to choose from."""
    parts = []
    for wish in wishes_of(demand):
        if constraint in wish.constraints:
            looks = [matches.shelf.slots[at].look for at in matches.free(wish)]
            values = Counter(look.attribute(constraint.attribute) for look in looks)
            name = _short(constraint)
            free = listed(
                f"{number} with {name}={_spelt(value.value)}"
                if value
                else f"{number} without {name}"
                for value, number in values.most_common()
            )
            parts.append(f"{_need(wish)} (free: {free or 'none'})")
    return f"{_claim(constraint.claim, matches)} needs {listed(parts, most=4)}"


def _spelt(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
