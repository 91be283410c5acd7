"""A parser for Go durations, as Kubernetes writes them."""

import re

from scheduler_core.model.errors import InputError

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_SPAN = re.compile(r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h)")
_DURATION = re.compile(rf"0|(?:{_SPAN.pattern})+")
# Go counts nanoseconds in 64 bits.
_MAX_SECONDS = 2**63 / 1e9


def parse_duration(text: str) -> float:
    """A duration such as `1m30s`, in seconds."""
    if not _DURATION.fullmatch(text):
        raise InputError(f"{text!r} is not a duration (such as 500ms, 30s or 1m30s)")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in _SPAN.findall(text))
    if seconds > _MAX_SECONDS:
        raise InputError("is longer than the 292 years that a duration can hold")
    return seconds
