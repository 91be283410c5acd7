"""The web process's thread that has large clusters ready before a page asks for them."""

import logging
import sys
import threading
import time
from contextlib import suppress

from django.db import Error, connection

from kscheduler_ui.clusters.cache import cluster_cache
from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.common.errors import MissingError
from scheduler_core import InputError

logger = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.5
# A request lets go of the interpreter for each row that it reads. While another thread loads a
# cluster, it waits this long to get it back, and Python's own 5 ms would add up to seconds.
_SWITCH_SECONDS = 0.0005


def start() -> None:
    sys.setswitchinterval(_SWITCH_SECONDS)
    threading.Thread(target=_run, name="cache refresh", daemon=True).start()


def _run() -> None:
    with suppress(MissingError, Error):
        if home := Cluster.objects.with_data().first():
            cluster_cache().preload(home)
    while True:
        # A pooled connection must go back between rounds.
        connection.close()
        time.sleep(_PAUSE_SECONDS)
        try:
            cluster_cache().jobs.forget_old()
            # The page that asks for it tells of these.
            with suppress(MissingError, InputError, Error):
                cluster_cache().refresh()
        except Exception:
            logger.exception("a cluster's journal could not be followed")
