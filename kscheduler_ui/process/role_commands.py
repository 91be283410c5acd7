"""`kscheduler role`: the deployed shape's commands. Health checks must not load Django."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from kscheduler_ui.process.options import (
    ClusterName,
    Demo,
    LiveConfigFile,
    StartOptions,
    over_environment,
)
from scheduler_core.cli import options
from scheduler_core.cli.terminal import warn
from scheduler_core.cluster.target import Impersonation
from scheduler_core.model.control_plane import ControlPlane

role_app = typer.Typer(
    help="Run one role of a deployment on PostgreSQL and Redis.", no_args_is_help=True
)


class ProcessRole(StrEnum):
    WEB = "web"
    ENGINE = "engine"
    WORKER = "worker"
    BEAT = "beat"


@role_app.command()
def secrets(
    folder: Path,
    postgres: Annotated[str, typer.Option(metavar="HOST:PORT", help="Where PostgreSQL is.")],
    redis: Annotated[str, typer.Option(metavar="HOST:PORT", help="Where Redis is.")],
) -> None:
    """Make the key and the servers' passwords in a folder, unless it has them."""
    from kscheduler_ui.process.secrets import write_secrets

    write_secrets(folder, postgres, redis)


@role_app.command()
@options.with_groups
def migrate(
    choice: ControlPlane,
    demo: Demo = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
    config: options.Config = None,
    live_config: LiveConfigFile = None,
    instance_types: options.InstanceTypesFile = None,
    name: ClusterName = None,
    url: Annotated[
        str, typer.Option(help="Where the dashboard is served.", show_default="where web listens")
    ] = "",
) -> None:
    """Bring the database up to date, register a cluster, and print the first sign-in link."""
    from kscheduler_ui.process import roles

    if demo:
        os.environ["KSCHEDULER_DEMO"] = "true"
    choice = over_environment(choice)
    start = StartOptions(
        [], kubeconfig, context, config, live_config, name or "", choice, instance_types
    )
    roles.migrate(start, url)


@role_app.command()
@options.with_groups
def web(who: Impersonation, host: options.Host = "127.0.0.1", port: options.Port = 8000) -> None:
    """Serve the pages, the API and the stream."""
    from kscheduler_ui.process import roles

    who.export()
    roles.web(host, port)


@role_app.command()
@options.with_groups
def engine(who: Impersonation, choice: ControlPlane) -> None:
    """Follow every connected cluster, or stand by for the engine that does."""
    from kscheduler_ui.process import roles

    who.export()
    roles.engine(over_environment(choice))


@role_app.command()
def worker(
    concurrency: Annotated[int, typer.Option(min=1, help="How many runs at once.")] = 2,
) -> None:
    """Carry out what-ifs."""
    from kscheduler_ui.process import roles

    roles.worker(concurrency)


@role_app.command()
def beat() -> None:
    """Have the runs of dead workers tried again."""
    from kscheduler_ui.process import roles

    roles.beat()


@role_app.command()
def check(
    role: ProcessRole, port: Annotated[int, typer.Option(min=1, max=65535, help="Of web.")] = 8000
) -> None:
    """Exit with 1 unless the role is working on this machine."""
    from kscheduler_ui.process import heartbeat

    if problem := heartbeat.check_role(role, port):
        warn(problem)
        raise typer.Exit(1)
