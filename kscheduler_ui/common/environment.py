"""Reading settings from the environment, strictly."""

import os
import re
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs
from django.core.exceptions import ImproperlyConfigured

_TRUE, _FALSE = ("1", "true", "yes", "on"), ("", "0", "false", "no", "off")


def flag(name: str) -> bool:
    value = os.environ.get(name, "").strip().lower()
    if value not in _TRUE + _FALSE:
        raise ImproperlyConfigured(f"{name} must be true or false, not {value!r}")
    return value in _TRUE


def number(name: str, default: int) -> int:
    value = os.environ.get(name, "").strip()
    if value and not (value.isdecimal() and int(value) > 0):
        raise ImproperlyConfigured(f"{name} must be a whole number above 0, not {value!r}")
    return int(value) if value else default


def words(name: str) -> list[str]:
    return os.environ.get(name, "").replace(",", " ").split()


def path_prefix(name: str) -> str:
    """Empty, or with a slash at its start and none at its end."""
    value = os.environ.get(name, "").strip()
    if not re.fullmatch(r"(/[\w~-][\w.~-]*)*/?", value, re.ASCII):
        raise ImproperlyConfigured(f"{name} must be a path such as /kscheduler, not {value!r}")
    return value.rstrip("/")


def secret(name: str) -> str:
    """The variable's value, or the content of the file that `<name>_FILE` names."""
    if path := os.environ.get(f"{name}_FILE"):
        # The path is left out of these errors, in case it is the secret itself.
        try:
            content = Path(path).read_text(errors="replace").strip()
        except OSError as error:
            problem = f"the file that {name}_FILE names cannot be read: {error.strerror}"
            raise ImproperlyConfigured(problem) from None
        if not content:
            raise ImproperlyConfigured(f"the file that {name}_FILE names is empty")
        return content
    return os.environ.get(name, "")


def data_folder() -> Path:
    named = os.environ.get("KSCHEDULER_DATA_DIR") or platformdirs.user_data_dir("kscheduler")
    return Path(named).expanduser().resolve()


def make_private_folder(folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise ImproperlyConfigured(
            f"the data folder {folder} cannot be written ({error.strerror}): "
            "name another with --data-dir or KSCHEDULER_DATA_DIR"
        ) from None


def stored_key(path: Path) -> str:
    """A random key, made on first use."""
    if not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
            draft.write(secrets.token_urlsafe(50))
            draft.flush()
            # Of two processes that start together, both must end up with the first one's key.
            with suppress(FileExistsError):
                os.link(draft.name, path)
    return path.read_text().strip()
