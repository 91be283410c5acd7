import logging
import os
import sys
import time
import warnings
from threading import Event, Thread
from typing import Any

from celery.exceptions import SecurityWarning
from celery.signals import task_postrun, task_prerun, worker_process_init, worker_ready
from django.conf import settings
from django.core.management import BaseCommand, CommandParser

from kscheduler_ui.process.supervisor import at_end_of_input, send_heartbeat
from kscheduler_ui.runs.celery import app
from kscheduler_ui.runs.lanes import Lane
from kscheduler_ui.runs.standby import stand_by
from kscheduler_ui.runs.worker import SHORT_SECONDS

logger = logging.getLogger(__name__)

_POLL_SECONDS = {Lane.SHORT: 0.1, Lane.LONG: 0.2}
_HEARTBEAT_SECONDS = 1
_LONG_NICENESS = 3
"""Two long runs then weigh as much as a short one, which gets a core of its own on two cores."""


class Command(BaseCommand):
    help = "Run a Celery worker for what-ifs."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--concurrency", type=int, default=2, help="How many runs at once.")
        parser.add_argument("--lane", type=Lane, choices=Lane, help="Take only this lane's runs.")
        parser.add_argument(
            "--embedded",
            metavar="NAME",
            help="As a supervised child: one run at a time, until standard input is closed.",
        )

    def handle(
        self, *, concurrency: int, lane: Lane | None, embedded: str | None, verbosity: int, **_: Any
    ) -> None:
        if embedded:
            _run_supervised(lane or Lane.LONG)
        if lane is Lane.LONG and sys.platform != "win32":
            worker_process_init.connect(lambda **_: os.nice(_LONG_NICENESS), weak=False)
        task_prerun.connect(_log_start)
        worker = app.Worker(
            queues=[each.queue for each in ([lane] if lane else Lane)],
            # A pool's processes share a lock, which one that is killed never gives back.
            pool_cls="solo" if embedded else "prefork",
            concurrency=1 if embedded else concurrency,
            quiet=True,
            loglevel="ERROR" if embedded and verbosity < 2 else "INFO",
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        )
        worker.start()


def _run_supervised(lane: Lane) -> None:
    """Sends heartbeats while it listens to the broker, and while it works."""
    # Who runs it is the choice of whoever ran its parent.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    working, idle = Event(), Event()

    def begin(**_: Any) -> None:
        idle.clear()
        working.set()

    def end(**_: Any) -> None:
        working.clear()
        idle.set()

    def stop() -> None:
        # A run that is cut short is tried again, but only after half a minute.
        idle.wait(SHORT_SECONDS if lane is Lane.SHORT else 0)
        os._exit(0)

    def send_while_working() -> None:
        while working.wait():
            send_heartbeat()
            time.sleep(_HEARTBEAT_SECONDS)

    end()
    at_end_of_input(stop)
    task_prerun.connect(begin, weak=False)
    task_postrun.connect(end, weak=False)
    Thread(target=send_while_working, name="heartbeat", daemon=True).start()
    if settings.DEPLOYED:
        worker_ready.connect(_send_while_connected)
    else:
        _send_while_polling(_POLL_SECONDS[lane])
    if lane is Lane.SHORT:
        worker_ready.connect(lambda **_: stand_by(), weak=False)


def _send_while_connected(sender: Any, **_: Any) -> None:
    sender.timer.call_repeatedly(_HEARTBEAT_SECONDS, send_heartbeat)


def _send_while_polling(seconds: float) -> None:
    from kombu.transport.sqlalchemy import Transport
    from sqlalchemy import Engine, event

    # As a transport option, it would be handed on to SQLAlchemy, which refuses it.
    Transport.polling_interval = seconds
    event.listen(Engine, "commit", lambda _: send_heartbeat())


def _log_start(task: Any, args: list[int], **_: Any) -> None:
    """Celery's own lines name only the message."""
    if task.name in (lane.task for lane in Lane):
        logger.info("taking up run %s", *args)
