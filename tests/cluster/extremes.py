"""Objects with one field pushed to an extreme, and what a real API server makes of each."""

import copy
import re
from pathlib import Path
from typing import NamedTuple

import yaml

from tests.support.cluster.api import ApiError, url_of

ORDINARY = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text())
ABSENT = object()

_QUANTITY_FIELD = re.compile(r"cpu|memory|pods|.*storage|.*/gpu|other|capacity|maximumVolumeSize")
_QUANTITIES = (
    *("0", "-5", "-1n", "1e-1000", "9223372036854775807", "8Ei", "9e18", "1e1000", "-1e1000"),
    *("9" * 80, "Gi"),
)
_TIMES = (
    *("0000-01-01T00:00:00", "0001-01-01T00:00:01", "1969-12-31T23:59:59", "9999-12-31T23:59:59"),
    # In UTC, these two fall in the years -1 and 10000.
    *("0000-01-01T00:00:00+14:00", "9999-12-31T23:59:59-14:00"),
)
_NUMBERS = (0, -1, -5, 2**31 - 1, -(2**31), 2**63 - 1, -(2**63))
_TEXTS = ("", "null", "Other", "a b\n<i>\0\N{SNOWMAN}", "9" * 400 + "%", "x" * 5000)


class Extreme(NamedTuple):
    index: int
    """In ORDINARY."""
    path: tuple
    value: object

    def __str__(self):
        obj = ORDINARY[self.index]
        value = "absent" if self.value is ABSENT else repr(self.value)[:40]
        return f"{obj['kind']} {obj['metadata']['name']} {'.'.join(map(str, self.path))}: {value}"


def extremes():
    return [
        Extreme(index, path, value)
        for index, obj in enumerate(ORDINARY)
        for path, usual in _fields(obj, ())
        if path not in (("apiVersion",), ("kind",), ("metadata",))
        and path not in (("metadata", "name"), ("metadata", "namespace"))
        for value in (ABSENT, *_values_like(usual, path))
    ]


def as_stored(api, extreme):
    """The object as a server that holds ORDINARY would store it. None if it refuses."""
    usual = ORDINARY[extreme.index]
    changed = _with(usual, extreme.path, extreme.value)
    try:
        if extreme.path[0] == "status":
            changed = api.get(usual) | {"status": changed.get("status", {})}
            return api.call("PUT", f"{url_of(usual)}/status?dryRun=All", changed)
        changed["metadata"]["name"] = "trial"
        made = api.call("POST", f"{url_of(usual, named=False)}?dryRun=All", changed)
    except ApiError:
        return None
    made["metadata"]["name"] = usual["metadata"]["name"]
    return made | {"status": api.get(usual)["status"]} if "status" in usual else made


def _fields(data, path):
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        yield (*path, key), value
        if isinstance(value, dict | list):
            yield from _fields(value, (*path, key))


def _values_like(usual, path):
    if isinstance(usual, dict | list):
        return (type(usual)(),)
    if isinstance(usual, bool):
        return (not usual,)
    if isinstance(usual, int):
        return _NUMBERS
    if _QUANTITY_FIELD.fullmatch(str(path[-1])) or path[-3:-2] == ("capacity",):
        return _QUANTITIES
    if usual.startswith("2025-"):
        fraction = usual[19:-1]
        return [time[:19] + fraction + (time[19:] or "Z") for time in _TIMES]
    return _TEXTS


def _with(obj, path, value):
    holder = changed = copy.deepcopy(obj)
    for key in path[:-1]:
        holder = holder[key]
    if value is ABSENT:
        del holder[path[-1]]
    else:
        holder[path[-1]] = value
    return changed
