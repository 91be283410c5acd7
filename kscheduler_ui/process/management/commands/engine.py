import logging
import signal
from threading import Event, Thread
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser

from kscheduler_ui.clusters.models import Following
from kscheduler_ui.engine.process import ClusterEngine
from kscheduler_ui.process.supervisor import add_until_eof, at_end_of_input
from kscheduler_ui.stream.notifications import start_publishing
from scheduler_core.live.logs import configure_logging


class Command(BaseCommand):
    help = "Follow one cluster: record its history and, in live mode, schedule its pods."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("cluster", help="Its name in the dashboard's URLs.")
        parser.add_argument("--quiet", action="store_true", help="Log only what goes wrong.")
        add_until_eof(parser)

    def handle(self, *, cluster: str, quiet: bool, until_eof: bool, **_: Any) -> None:
        following = Following.objects.filter(cluster__slug=cluster).first()
        if following is None:
            raise CommandError(f"no running cluster is called {cluster!r}")
        configure_logging(logging.WARNING if quiet else logging.INFO)
        if settings.DEPLOYED:
            start_publishing()
        stopping = Event()
        for ending in (signal.SIGTERM, signal.SIGINT):
            signal.signal(ending, lambda *_: Thread(target=stopping.set).start())
        if until_eof:
            at_end_of_input(stopping.set)
        ClusterEngine(following.cluster_id, stopping).run()
