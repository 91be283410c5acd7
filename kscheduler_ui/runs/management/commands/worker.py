import logging
import os
import signal
from typing import Any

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
            # A run that is cut short is tried again after the next start.
            at_end_of_input(lambda: os.kill(os.getpid(), signal.SIGQUIT))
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


def _log_start(task: Any, args: list[int], **_: Any) -> None:
    """Celery's own lines name only the message."""
    if task.name == perform_run.name:
        logger.info("taking up run %s", *args)
