"""Health checks. A role without a port touches a file for as long as it can do its work."""

import time
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from kscheduler_ui.common.environment import data_folder

_SILENCE_SECONDS = 45
_ANSWER_SECONDS = 5


def beat(role: str) -> None:
    # A full disk must fail the check, not the role.
    with suppress(OSError):
        _file(role).touch()


def forget(role: str) -> None:
    """A container that restarts keeps its files."""
    _file(role).unlink(missing_ok=True)


def trouble_of(role: str) -> str:
    """Empty if it is well."""
    try:
        silence = time.time() - _file(role).stat().st_mtime
    except OSError:
        return f"the {role} has given no sign of life here"
    return f"the {role} has been silent for {silence:.0f} s" if silence > _SILENCE_SECONDS else ""


def trouble_of_web(port: int) -> str:
    try:
        with closing(HTTPConnection("127.0.0.1", port, timeout=_ANSWER_SECONDS)) as connection:
            connection.request("GET", "/readyz")
            answer = connection.getresponse()
            return "" if answer.status == HTTPStatus.OK else f"/readyz answers {answer.status}"
    except (OSError, HTTPException) as error:
        return f"/readyz does not answer on port {port}: {error}"


def _file(role: str) -> Path:
    return data_folder() / f"{role}.alive"
