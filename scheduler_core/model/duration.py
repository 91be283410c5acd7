"""Durations as Kubernetes writes them."""

import re

from scheduler_core.model.errors import InputError

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_SPAN = re.compile(r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h)")


def parse_duration(text: str) -> float:
    """A duration such as `1m30s`, in seconds."""
    if text != "0" and (not text or _SPAN.sub("", text)):
        raise InputError(f"{text!r} is not a duration (such as 500ms, 30s or 1m30s)")
    return sum(float(number) * _SECONDS[unit] for number, unit in _SPAN.findall(text))
