import logging
import os
import signal
import warnings
from contextlib import suppress
from typing import Any

from celery.exceptions import SecurityWarning
from celery.signals import task_prerun
from django.core.management import BaseCommand, CommandParser

from kscheduler_ui.celery import app
from kscheduler_ui.runs.tasks import perform_run
from kscheduler_ui.supervisor import at_end_of_input

logger = logging.getLogger(__name__)


class Command(BaseCommand):
    help = "Run a Celery worker for what-ifs."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--concurrency", type=int, default=2, help="How many runs at once.")
        parser.add_argument(
            "--until-eof", action="store_true", help="Stop when standard input is closed."
        )

    def handle(self, *, concurrency: int, until_eof: bool, **_: Any) -> None:
        if until_eof:
            _end_with_parent()
        task_prerun.connect(_log_start)
        worker = app.Worker(
            concurrency=concurrency,
            quiet=True,
            loglevel="ERROR" if until_eof else "INFO",
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        )
        worker.start()


def _end_with_parent() -> None:
    """Celery can miss a signal while it starts, so the worker and its pool are killed outright.

    A run that is cut short is tried again after the next start.
    """
    with suppress(PermissionError):  # It leads a process group already.
        os.setsid()
    at_end_of_input(lambda: os.killpg(os.getpid(), signal.SIGKILL))
    # Who runs it is the choice of whoever ran `serve`.
    warnings.filterwarnings("ignore", category=SecurityWarning)


def _log_start(task: Any, args: list[int], **_: Any) -> None:
    """Celery's own lines name only the message."""
    if task.name == perform_run.name:
        logger.info("taking up run %s", *args)
