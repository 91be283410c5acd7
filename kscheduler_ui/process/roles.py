"""What each role's process does. All raise InputError."""

import signal
from contextlib import suppress
from typing import Any

import typer
from django.conf import settings
from django.core.management import call_command
from django.db import connection

from kscheduler_ui.process import heartbeat, serve
from kscheduler_ui.process.options import StartOptions
from kscheduler_ui.process.service_checks import publish_heartbeat
from kscheduler_ui.process.supervisor import ChildCommand, supervising
from scheduler_core.model.control_plane import ControlPlane
from scheduler_core.model.errors import InputError

_HEARTBEAT_SECONDS = 5
_MIGRATION_LOCK = int.from_bytes(b"ksched")


def migrate(start: StartOptions, url: str) -> None:
    _set_up()
    from kscheduler_ui.accounts.links import first_start_token
    from kscheduler_ui.deployed.models import Installation
    from kscheduler_ui.process import bootstrap

    with serve.naming_the_database(), connection.cursor() as cursor:
        # Replicas that start together take turns. The lock ends with the process.
        cursor.execute("SELECT pg_advisory_lock(%s)", [_MIGRATION_LOCK])
    serve.migrate()
    typer.echo("The database is up to date.")
    if settings.FOLLOW_DEMO or start.any_given:
        bootstrap.apply_options(start)
    else:
        bootstrap.choose_for_all(start.choice)
    if url:
        Installation.record(public_url=url)
    if token := first_start_token():
        serve.print_link(Installation.get().url, token)


def web(host: str, port: int) -> None:
    _begin("web")
    with serve.listen(host, port) as listener:
        server = serve.web_server()
        serve.announce(listener)
        server.run([listener])


def engine(choice: ControlPlane) -> None:
    _begin("engine")
    from kscheduler_ui.process import bootstrap

    with serve.naming_the_database():
        bootstrap.choose_for_all(choice)

    def wanted() -> set[ChildCommand]:
        commands = bootstrap.engines()
        heartbeat.touch(heartbeat.file_of("engine"))
        return commands

    with supervising(wanted), suppress(KeyboardInterrupt):
        while True:
            signal.pause()


def worker(concurrency: int) -> None:
    _begin("worker")
    from celery.signals import worker_ready

    from kscheduler_ui.process.workers import worker_of
    from kscheduler_ui.runs.lanes import Lane

    def start_heartbeats(sender: Any, **_: Any) -> None:
        _send_heartbeat("worker")
        # The consumer's loop runs its timers, and only while it is connected to Redis.
        sender.timer.call_repeatedly(_HEARTBEAT_SECONDS, _send_heartbeat, ["worker"])

    worker_ready.connect(start_heartbeats, weak=False)
    # Celery's pool cannot keep one of its processes for one queue.
    with supervising(lambda: {worker_of(Lane.SHORT, "short", "--verbosity=2")}):
        call_command("worker", concurrency=concurrency, lane=Lane.LONG)


def beat() -> None:
    _begin("beat")
    from celery.signals import after_task_publish, beat_init

    from kscheduler_ui.runs.worker import rescue_runs

    def on_start(**_: Any) -> None:
        rescue_runs.delay()

    after_task_publish.connect(lambda **_: _send_heartbeat("beat"), weak=False)
    beat_init.connect(on_start, weak=False)
    call_command("beat")


def _send_heartbeat(role: str) -> None:
    heartbeat.touch(heartbeat.file_of(role))
    publish_heartbeat(role)


def _set_up() -> None:
    serve.set_up()
    if not settings.DEPLOYED:
        raise InputError(
            "a role needs DATABASE_URL and REDIS_URL. Without them, use `kscheduler serve`."
        )


def _begin(role: str) -> None:
    _set_up()
    # A container that restarts keeps its files.
    heartbeat.file_of(role).unlink(missing_ok=True)
    if serve.is_behind():
        raise InputError("the database is not up to date: run `kscheduler role migrate` first")
    # A worker forks, and its children must not share this connection.
    connection.close()
