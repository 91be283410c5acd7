"""`kscheduler serve`: prepare the store, say where to go, and serve."""

import ipaddress
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

import django
import typer
import uvicorn
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import DatabaseError, connection
from django.db.migrations.loader import MigrationLoader
from django.urls import reverse

from kscheduler_ui.common.startup import prepare
from kscheduler_ui.process.options import StartOptions
from kscheduler_ui.process.supervisor import supervising
from scheduler_core.cli.terminal import warn
from scheduler_core.live import http_server
from scheduler_core.model.errors import InputError


def run_server(start: StartOptions, host: str, port: int) -> None:
    """Raises InputError."""
    set_up()
    # Models cannot be loaded before Django is set up.
    from kscheduler_ui.accounts.links import first_start_token
    from kscheduler_ui.process import bootstrap
    from kscheduler_ui.process.broker import prepare_broker
    from kscheduler_ui.process.workers import ServeWorkers

    if sys.platform == "win32":
        warn("`serve` is not tested on Windows. If what-ifs do not start, run it in WSL.")
    with listen(host, port) as listener:
        migrate()
        if not settings.DEPLOYED:
            prepare_broker()
        bootstrap.apply_options(start)
        server = web_server()
        with supervising(partial(bootstrap.children, ServeWorkers())):
            if settings.FOLLOW_DEMO:
                bootstrap.wait_for_demo()
            token = "" if settings.DEMO else first_start_token()
            announce(listener, token)
            server.run([listener])


def set_up() -> None:
    """Raises InputError."""
    try:
        prepare()
        django.setup()
    except ImproperlyConfigured as error:
        raise InputError(str(error)) from None
    # uvicorn passes the signal on when it has stopped, and the children must be stopped too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())


def web_server() -> uvicorn.Server:
    """Call it before any other thread uses the database."""
    from kscheduler_ui.clusters import cache
    from kscheduler_ui.common.service_monitor import check_data_folder, service_monitor
    from kscheduler_ui.runs.celery import app
    from kscheduler_ui.site.asgi import application

    # Or the first click on a run would wait for these imports.
    _ = app.amqp, app.backend, app.connection_for_write().transport
    cache.start_refreshing()
    if settings.DEPLOYED:
        from kscheduler_ui.process.service_checks import ServiceChecks

        service_monitor.start(ServiceChecks().troubles)
    else:
        service_monitor.start(check_data_folder)
    config = uvicorn.Config(
        application,
        lifespan="off",
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=5,
        ws_max_size=4096,
    )
    return uvicorn.Server(config)


def listen(host: str, port: int) -> socket.socket:
    """Raises InputError."""
    if settings.DEMO and not _is_loopback(host):
        raise InputError(f"the demo has no login, so it listens on loopback only, not {host}")
    return http_server.listen(host, port)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(socket.getaddrinfo(host, None)[0][4][0]).is_loopback
    except (OSError, UnicodeError):
        return False


def migrate() -> None:
    """Raises InputError."""
    if is_behind():
        with naming_the_database():
            call_command("migrate", verbosity=0, skip_checks=True)
    from kscheduler_ui.engine.restore_guard import disarm_if_restored

    with naming_the_database():
        disarm_if_restored()


def is_behind() -> bool:
    """Whether the database lacks a migration. Raises InputError."""
    with naming_the_database():
        loader = MigrationLoader(connection)
        applied, known = set(loader.applied_migrations), set(loader.disk_migrations)
        if applied - known:
            raise InputError("was written by a later kscheduler: upgrade to open it")
    return applied != known


@contextmanager
def naming_the_database() -> Iterator[None]:
    name = settings.DATABASES["default"]["NAME"]
    store = f"the database {name}" if settings.DEPLOYED else str(name)
    try:
        yield
    except InputError as error:
        raise error.within(file=store) from None
    except DatabaseError as error:
        reason = str(error).partition("\n")[0]
        remedy = ". Check DATABASE_URL, and that PostgreSQL is up." if settings.DEPLOYED else ""
        raise InputError(f"cannot be opened: {reason}{remedy}", file=store) from None


def announce(listener: socket.socket, token: str = "") -> None:
    from kscheduler_ui.deployed.models import Installation

    host, port = listener.getsockname()[:2]
    address = ipaddress.ip_address(host)
    shown = "localhost" if address.is_unspecified else f"[{host}]" if address.version == 6 else host
    named = [name for name in settings.PUBLIC_HOSTS if not name.startswith(("*", "."))]
    settings.ALLOWED_HOSTS.append(shown)
    origin = f"http://{shown}:{port}"
    url = f"https://{named[0]}" if settings.HTTPS_ONLY and named else origin
    with suppress(DatabaseError):
        Installation.record(listening_url=url)
    connection.close()
    if token:
        print_link(url, token)
    what = "the demo" if settings.DEMO else "kscheduler"
    typer.echo(f"Serving {what} at {origin}{reverse('home')}")


def print_link(origin: str, token: str) -> None:
    from kscheduler_ui.accounts.links import link_at

    typer.echo(f"Sign in with this one-time link: {link_at(origin, token)}")
