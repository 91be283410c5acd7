"""A thread in the web process that checks its services, so that pages report an outage at once."""

import logging
import shutil
import threading
import time
from collections.abc import Callable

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


def check_data_folder() -> list[str]:
    """The check for `kscheduler serve`. It restarts its own children, so only the disk can fail."""
    return [DISK_FULL] * (shutil.disk_usage(settings.DATA_DIR).free < _MIN_FREE_BYTES)


class ServiceMonitor:
    def __init__(self) -> None:
        self.troubles: list[str] = []

    def start(self, check: Callable[[], list[str]]) -> None:
        threading.Thread(target=self._run, args=[check], name="monitor", daemon=True).start()

    def _run(self, check: Callable[[], list[str]]) -> None:
        while True:
            try:
                found = check()
            except Exception:
                logger.exception("the services could not be checked")
                found = []
            for trouble in found:
                if trouble not in self.troubles:
                    logger.warning("%s", trouble)
            self.troubles = found
            time.sleep(_PAUSE_SECONDS)


service_monitor = ServiceMonitor()
