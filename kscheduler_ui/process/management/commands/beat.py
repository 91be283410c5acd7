import os
from typing import Any

from django.core.management import BaseCommand, CommandParser

from kscheduler_ui.process.supervisor import add_until_eof, at_end_of_input
from kscheduler_ui.runs.celery import app


class Command(BaseCommand):
    help = "Run Celery beat, which sends the periodic tasks."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        add_until_eof(parser)

    def handle(self, *, until_eof: bool, **_: Any) -> None:
        if until_eof:
            at_end_of_input(lambda: os._exit(0))
        # The schedule is short and fixed, so it needs no file.
        level = "ERROR" if until_eof else "WARNING"
        app.Beat(scheduler="celery.beat:Scheduler", quiet=True, loglevel=level).run()
