"""`kscheduler serve`: prepare the store, say where to go, and serve."""

import ipaddress
import socket
from dataclasses import dataclass

import django
import typer
import uvicorn
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import DatabaseError, connection
from django.db.migrations.loader import MigrationLoader
from django.urls import reverse

from kscheduler_ui.startup import prepare
from scheduler_core.cli.inputs import read_engine, read_snapshot, report_skipped
from scheduler_core.cli.terminal import printable, progress
from scheduler_core.model.errors import InputError
from scheduler_core.model.text import counted


@dataclass(frozen=True)
class Options:
    files: list[str]
    config: str | None
    name: str | None
    host: str
    port: int


def serve(options: Options) -> None:
    """Raises InputError."""
    try:
        prepare()
        django.setup()
    except ImproperlyConfigured as error:
        raise InputError(str(error)) from None
    _check(options)
    with _listen(options.host, options.port) as listener:
        _migrate()
        if settings.DEMO:
            _generate_demo()
        if options.files:
            _import_dump(options)
        _announce(listener)
        config = uvicorn.Config(
            "kscheduler_ui.asgi:application",
            lifespan="off",
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=5,
        )
        uvicorn.Server(config).run([listener])


def _check(options: Options) -> None:
    if settings.DEMO and options.files:
        raise InputError("the demo has no login, so it keeps to its own data: drop --demo or -f")
    if (options.config or options.name) and not options.files:
        raise InputError("--config and --name describe a dump: give one with -f")


def _listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if settings.DEMO and not ipaddress.ip_address(address[0]).is_loopback:
            raise InputError(f"the demo has no login, so it listens on loopback only, not {host}")
        return socket.create_server(address, family=family)
    except OSError as error:
        problem = (error.strerror or str(error)).partition(" (while")[0]
        raise InputError(
            f"cannot listen on {host}, port {port}: {problem}. Try another --port or --host."
        ) from None


def _migrate() -> None:
    store = str(settings.DATABASES["default"]["NAME"])
    try:
        loader = MigrationLoader(connection)
        if set(loader.applied_migrations) - set(loader.disk_migrations):
            raise InputError("was written by a later kscheduler: upgrade to open it", file=store)
        call_command("migrate", verbosity=0, skip_checks=True)
    except DatabaseError as error:
        raise InputError(f"cannot be opened: {error}", file=store) from None


# The functions below import late, as models cannot be loaded before Django is set up.


def _generate_demo() -> None:
    from kscheduler_ui.demo import store_demo

    with progress("Scheduling the demo cluster"):
        store_demo()


def _import_dump(options: Options) -> None:
    from kscheduler_ui.snapshots.importing import import_snapshot

    engine = read_engine(options.config)
    snapshot = read_snapshot(options.files, None, None)
    report_skipped(snapshot)
    with progress("Storing the snapshot"):
        stored = import_snapshot(
            snapshot, options.files[0], options.name or "", engine.config, options.config
        )
    size = f"{counted(stored.nodes, 'node')} and {counted(stored.pods, 'pod')}"
    typer.echo(printable(f"Imported {size} as {stored.cluster.name}."))


def _announce(listener: socket.socket) -> None:
    from kscheduler_ui.accounts.links import first_start_token

    host, port = listener.getsockname()[:2]
    address = ipaddress.ip_address(host)
    shown = "localhost" if address.is_unspecified else f"[{host}]" if address.version == 6 else host
    settings.ALLOWED_HOSTS.append(shown)
    origin = f"http://{shown}:{port}"
    if not settings.DEMO and (token := first_start_token()):
        typer.echo(f"Sign in with this one-time link: {origin}{reverse('link', args=[token])}")
    typer.echo(f"Serving {'the demo' if settings.DEMO else 'kscheduler'} at {origin}/")
