"""Making a deployment's passwords on its first start, so that none is ever committed."""

import os
import secrets
from pathlib import Path

from scheduler_core.model.errors import InputError

_PRIVATE = 0o600
# The servers run as other users. Each one's folder is a volume that only it mounts.
_READABLE = 0o644


def write_secrets(folder: Path, postgres: str, redis: str) -> None:
    """Those that exist are kept, and the URLs follow the addresses. Raises InputError."""
    try:
        _read_or_create(folder / "kscheduler" / "secret-key", _PRIVATE)
        password = _read_or_create(folder / "postgres" / "password", _READABLE)
        url = f"postgresql://kscheduler:{password}@{postgres}/kscheduler"
        _write(folder / "kscheduler" / "database-url", url, _PRIVATE)
        password = _read_or_create(folder / "redis" / "password", _READABLE)
        _write(folder / "redis" / "redis.conf", f"requirepass {password}", _READABLE)
        _write(folder / "kscheduler" / "redis-url", f"redis://:{password}@{redis}/0", _PRIVATE)
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror}", file=str(folder)) from None


def _read_or_create(path: Path, mode: int) -> str:
    if not path.exists():
        _write(path, secrets.token_hex(32), mode)
    return path.read_text().strip()


def _write(path: Path, text: str, mode: int) -> None:
    """Whole or not at all: half a password would be kept for good."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".new")
    with draft.open("w") as file:
        draft.chmod(mode)
        file.write(f"{text}\n")
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
