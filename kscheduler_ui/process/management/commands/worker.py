import logging
import os
import time
import warnings
from threading import Event, Thread
from typing import Any

from celery.exceptions import SecurityWarning
from celery.signals import task_postrun, task_prerun
from django.core.management import BaseCommand, CommandParser

from kscheduler_ui.process.supervisor import at_end_of_input, send_heartbeat
from kscheduler_ui.runs.celery import app
from kscheduler_ui.runs.worker import perform

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.2


class Command(BaseCommand):
    help = "Run a Celery worker for what-ifs."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--concurrency", type=int, default=2, help="How many runs at once.")
        parser.add_argument(
            "--embedded",
            metavar="NAME",
            help="As a child of `serve`: one run at a time, until standard input is closed.",
        )

    def handle(self, *, concurrency: int, embedded: str | None, **_: Any) -> None:
        if embedded:
            _run_under_serve()
        task_prerun.connect(_log_start)
        worker = app.Worker(
            # A pool's processes share a lock, which one that is killed never gives back.
            pool_cls="solo" if embedded else "prefork",
            concurrency=1 if embedded else concurrency,
            quiet=True,
            loglevel="ERROR" if embedded else "INFO",
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        )
        worker.start()


def _run_under_serve() -> None:
    """Sends heartbeats while it polls the broker, and while it works."""
    from kombu.transport.sqlalchemy import Transport
    from sqlalchemy import Engine, event

    # As a transport option, it would be handed on to SQLAlchemy, which refuses it.
    Transport.polling_interval = _POLL_SECONDS

    # A run that is cut short is tried again after the next start.
    at_end_of_input(lambda: os._exit(0))
    # Who runs it is the choice of whoever ran `serve`.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    working = Event()
    event.listen(Engine, "commit", lambda _: send_heartbeat())
    task_prerun.connect(lambda **_: working.set(), weak=False)
    task_postrun.connect(lambda **_: working.clear(), weak=False)

    def send_while_working() -> None:
        while working.wait():
            send_heartbeat()
            time.sleep(1)

    Thread(target=send_while_working, name="heartbeat", daemon=True).start()


def _log_start(task: Any, args: list[int], **_: Any) -> None:
    """Celery's own lines name only the message."""
    if task.name == perform.name:
        logger.info("taking up run %s", *args)
