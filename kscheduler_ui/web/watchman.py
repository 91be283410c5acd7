"""The web process's thread that finds out what is down, so that pages can say so at once."""

import logging
import shutil
import threading
import time
from typing import Protocol

from django.conf import settings

logger = logging.getLogger(__name__)

DATABASE_DOWN = (
    "The database cannot be reached. An engine that is running carries on scheduling, and holds "
    "its history until the database is back."
)
DISK_FULL = (
    "The database's disk is full, so nothing new can be stored. An engine that is running carries "
    "on scheduling. Make room, and all goes on by itself."
)

_PAUSE_SECONDS = 1
_MIN_FREE_BYTES = 2**20


class Checks(Protocol):
    def troubles(self) -> list[str]: ...


class _DataFolder:
    """`serve` restarts its own children, which leaves the disk."""

    def troubles(self) -> list[str]:
        return [DISK_FULL] * (shutil.disk_usage(settings.DATA_DIR).free < _MIN_FREE_BYTES)


class Watchman:
    def __init__(self) -> None:
        self.troubles: list[str] = []

    def start(self) -> None:
        checks: Checks = _DataFolder()
        if settings.DEPLOYED:
            from kscheduler_ui.deployed.checks import Services

            checks = Services()
        threading.Thread(target=self._watch, args=[checks], name="watchman", daemon=True).start()

    def _watch(self, checks: Checks) -> None:
        while True:
            try:
                found = checks.troubles()
            except Exception:
                logger.exception("the services could not be checked")
                found = []
            for trouble in found:
                if trouble not in self.troubles:
                    logger.warning("%s", trouble)
            self.troubles = found
            time.sleep(_PAUSE_SECONDS)


watchman = Watchman()
