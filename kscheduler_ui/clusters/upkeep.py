"""The web process's thread that has large clusters ready before a page asks for them."""

import logging
import sys
import threading
import time
from contextlib import suppress

from django.db import Error, connection

from kscheduler_ui.clusters import background, cache
from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.web.errors import MissingError
from scheduler_core import InputError

logger = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.5
# A request lets go of the interpreter for each row that it reads. While another thread loads a
# cluster, it waits this long to get it back, and Python's own 5 ms would add up to seconds.
_SWITCH_SECONDS = 0.0005


def start() -> None:
    sys.setswitchinterval(_SWITCH_SECONDS)
    threading.Thread(target=_keep_up, name="upkeep", daemon=True).start()


def _keep_up() -> None:
    with suppress(MissingError, Error):
        if home := Cluster.objects.with_data().first():
            cache.prepare(home)
    while True:
        # A pooled connection must go back between rounds.
        connection.close()
        time.sleep(_PAUSE_SECONDS)
        try:
            background.forget_old()
            # The page that asks for it tells of these.
            with suppress(MissingError, InputError, Error):
                cache.keep_up()
        except Exception:
            logger.exception("a cluster's journal could not be followed")
