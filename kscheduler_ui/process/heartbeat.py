"""Heartbeat files, which a process without a port touches for as long as it can do its work."""

import time
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

import urllib3

from kscheduler_ui.common.environment import data_folder

TIMEOUT_SECONDS = 45
_PROBE_SECONDS = 5


def file_of(name: str) -> Path:
    return data_folder() / f"{name}.alive"


def touch(file: Path) -> None:
    # A full disk must fail the check, not the process.
    with suppress(OSError):
        file.touch()


def age_seconds(file: Path) -> float | None:
    """None before the first heartbeat."""
    try:
        return time.time() - file.stat().st_mtime
    except OSError:
        return None


def check_role(role: str, port: int) -> str:
    """What is wrong with it, or empty if it is healthy."""
    if role == "web":
        return _check_web(port)
    if (age := age_seconds(file_of(role))) is None:
        return f"the {role} has given no sign of life here"
    return f"the {role} has been silent for {age:.0f} s" if age > TIMEOUT_SECONDS else ""


def _check_web(port: int) -> str:
    try:
        url = f"http://127.0.0.1:{port}/readyz"
        status = urllib3.request("GET", url, timeout=_PROBE_SECONDS, retries=False).status
    except urllib3.exceptions.HTTPError as error:
        return f"/readyz does not answer on port {port}: {error}"
    return "" if status == HTTPStatus.OK else f"/readyz answers {status}"
