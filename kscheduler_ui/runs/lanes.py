"""The two queues that wake workers, so that a one-click run never waits behind a long one."""

import logging
from enum import StrEnum
from functools import partial

from django.db import transaction
from kombu.exceptions import OperationalError

logger = logging.getLogger(__name__)


class Lane(StrEnum):
    SHORT = "short"
    LONG = "long"
    """It can do any run, and it also has the periodic tasks."""

    @property
    def queue(self) -> str:
        return "short" if self is Lane.SHORT else "celery"

    @property
    def task(self) -> str:
        return f"kscheduler.perform_{'short_' * (self is Lane.SHORT)}run"


def dispatch(pk: int, lane: Lane = Lane.LONG) -> None:
    transaction.on_commit(partial(_send, pk, lane))


def _send(pk: int, lane: Lane) -> None:
    # Celery takes long to import, and most processes never start a run.
    from kscheduler_ui.runs.celery import app

    try:
        app.send_task(lane.task, [pk], queue=lane.queue, ignore_result=True)
    except (OperationalError, OSError) as error:
        logger.warning("run %s will be sent again, as the broker failed: %s", pk, error)
