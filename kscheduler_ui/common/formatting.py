"""Times and amounts as pages show them."""

import hashlib
import re
from datetime import UTC, datetime

from django.utils import timezone

from scheduler_core.model import quantity

_UNITS = (("d", 86400), ("h", 3600), ("m", 60))
_LONG_VERDICT = 220
_LEAD = re.compile(r"(.{60,}?\.) (.+)", re.DOTALL)


def amount(number: int, resource: str) -> str:
    return quantity.format_amount(resource, number, digits=1)


def age(since: datetime | None, now: datetime | None = None) -> str:
    """As kubectl shows it: `45s`, `12m`, `3d`."""
    if since is None:
        return "–"
    seconds = max(0, int(((now or timezone.now()) - since).total_seconds()))
    for unit, length in _UNITS:
        if seconds >= 2 * length:
            return f"{seconds // length:,}{unit}"
    return f"{seconds}s"


def utc(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def clock(time: datetime) -> str:
    """The time of day, or for an earlier day its date."""
    time = time.astimezone(UTC)
    return f"{time:%H:%M:%S}" if time.date() == timezone.now().date() else f"{time:%b} {time.day}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "–"
    return f"{seconds:,.1f} s" if seconds >= 1 else f"{1000 * seconds:.2f} ms"


def lead_and_rest(verdict: str) -> tuple[str, str]:
    """A long verdict's first sentence, or its first two if that is short, and what follows."""
    found = _LEAD.fullmatch(verdict) if len(verdict) > _LONG_VERDICT else None
    return (found[1], found[2]) if found else (verdict, "")


def fingerprint(value: object) -> str:
    """Short, and safe in an id. With one, a row keeps its focus when a live page changes."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]
