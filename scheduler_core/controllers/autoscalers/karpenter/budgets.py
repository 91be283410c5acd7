"""A NodePool's disruption budgets: how many of its nodes Karpenter may disrupt now."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from cronsim import CronSim, CronSimError

from scheduler_core.controllers.autoscalers.common.holds import Hold
from scheduler_core.model.duration import parse_duration
from scheduler_core.model.errors import InputError
from scheduler_core.model.karpenter import Budget, NodePool
from scheduler_core.model.text import counted, span_text

DisruptionReason = Literal["Empty", "Underutilized", "Drifted"]

_NODES = re.compile(r"([0-9]{1,9})(%?)")
_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
# Windows that overlap for so long, or so often, are taken never to end.
_HORIZON = timedelta(days=366)
_MAX_WINDOWS = 400


class PoolSize(NamedTuple):
    nodes: int
    """Those that are initialised."""
    disrupted: int
    """Those of them that are not Ready, or on their way out."""


def budget_holds(
    pool: NodePool, size: PoolSize, reason: DisruptionReason, now: datetime
) -> Iterator[Hold]:
    for budget in pool.spec.disruption.budgets:
        subject = f"a disruption budget of the NodePool {pool.name}"
        try:
            allowed, left = _allowed(budget, size.nodes), _time_left(budget, now)
        except InputError as error:
            why = f"{subject} is invalid, which stops all disruption: {error.problem}"
            yield Hold("disruption budget", why)
            continue
        if left is None or allowed > size.disrupted or reason not in (budget.reasons or [reason]):
            continue
        if allowed:
            are = "is" if size.disrupted == 1 else "are"
            why = f"{subject} allows {counted(allowed, 'node')} at a time, and {size.disrupted:,} "
            yield Hold("disruption budget", f"{why}{are} not Ready or being removed", "passing")
            continue
        why = f"{subject} allows no {f'{reason} ' * bool(budget.reasons)}node to go"
        if left < _HORIZON:
            window = f"{budget.schedule} UTC, for {budget.duration}"
            why += f" for another {span_text(left.total_seconds())} ({window})"
            yield Hold("disruption budget", why, "passing")
        else:
            stops_empty = "Empty" in (budget.reasons or ["Empty"])
            yield Hold("disruption budget", why, "firm" if stops_empty else "soft")


def _allowed(budget: Budget, nodes: int) -> int:
    """A percentage is rounded up. A pool's first node counts as soon as it could be disrupted."""
    found = _NODES.fullmatch(budget.nodes)
    if not found:
        raise InputError(f"{budget.nodes!r} is neither a number nor a percentage")
    return -(-int(found[1]) * max(nodes, 1) // 100) if found[2] else int(found[1])


def _time_left(budget: Budget, now: datetime) -> timedelta | None:
    """For how much longer the budget applies. None if it does not now."""
    if not (budget.schedule or budget.duration):
        return _HORIZON
    length = timedelta(seconds=parse_duration(budget.duration))
    end = now = now.astimezone(UTC)
    for count, start in enumerate(_starts(budget.schedule, now - length)):
        if start > end:
            break
        end = start + length
        if count == _MAX_WINDOWS or end - now >= _HORIZON:
            return _HORIZON
    return end - now if end > now else None


def _starts(schedule: str, after: datetime) -> Iterator[datetime]:
    fields = _MACROS.get(schedule.strip(), schedule).replace("?", "*").split()
    invalid = InputError(f"{schedule!r} is not a cron schedule")
    # The library also takes a sixth field, "the last" and 7 for Sunday. Karpenter's does not.
    if len(fields) != 5 or re.search(r"(?i)\bL|[0-9]L|#|(?<!/)7", fields[4]) or "L" in fields[2]:
        raise invalid
    # To Karpenter, a day with a step is restricted. Either of two restricted days then matches.
    for index, whole in ((2, "1-31"), (4, "0-6")):
        fields[index] = re.sub(r"^\*(?=/(?!1$))", whole, fields[index])
    try:
        return iter(CronSim(" ".join(fields), after))
    except (CronSimError, ValueError):
        raise invalid from None
