"""Starting Django, however the process was launched."""

import os
import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import Path

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line

from kscheduler_ui.common.environment import make_private_folder


def prepare() -> None:
    """Choose the settings and create the data folder. Raises ImproperlyConfigured."""
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "kscheduler_ui.settings")
    make_private_folder(settings.DATA_DIR)
    if not settings.DEPLOYED and _is_a_backup(Path(settings.DATABASES["default"]["NAME"])):
        restored_mark().touch()


def restored_mark() -> Path:
    """Exists from when a backup is first opened until live mode has been switched off in it."""
    return Path(settings.DATA_DIR, "restored")


def _is_a_backup(database: Path) -> bool:
    """A backup has no write-ahead log, and gets one at Django's first connection."""
    if not database.exists():
        return False
    # Whoever opens it next says what is wrong with it.
    with suppress(sqlite3.Error), closing(sqlite3.connect(database)) as opened:
        return bool(opened.execute("PRAGMA journal_mode").fetchone() != ("wal",))
    return False


def manage(argv: list[str]) -> None:
    try:
        prepare()
    except ImproperlyConfigured as error:
        sys.exit(f"Error: {error}")
    execute_from_command_line(argv)
