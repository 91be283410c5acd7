"""The `kscheduler` command: the core's commands, and those that load Django."""

import os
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
from kscheduler_ui.process.role_commands import role_app
from scheduler_core.cli import app, options
from scheduler_core.cluster.target import Impersonation
from scheduler_core.model.control_plane import ControlPlane

__all__ = ["app", "main"]

app.add_typer(role_app, name="role")

DataDir = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Where the database lives.", show_default="your data folder"),
]


@app.command()
@options.with_groups
def serve(
    who: Impersonation,
    choice: ControlPlane,
    files: Annotated[
        list[str] | None,
        typer.Option("--filename", "-f", metavar="PATH", help="A dump to import. Repeatable."),
    ] = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
    config: options.Config = None,
    live_config: LiveConfigFile = None,
    instance_types: options.InstanceTypesFile = None,
    name: ClusterName = None,
    demo: Demo = False,
    host: options.Host = "127.0.0.1",
    port: options.Port = 8000,
    data_dir: DataDir = None,
) -> None:
    """Serve the dashboard. Without -f or --demo, it observes the current context."""
    from kscheduler_ui.process.serve import run_server

    who.export()
    _choose_data(data_dir, demo)
    if kubeconfig:
        os.environ["KUBECONFIG"] = kubeconfig
    choice = over_environment(choice)
    start = StartOptions(
        files or [], kubeconfig, context, config, live_config, name or "", choice, instance_types
    )
    run_server(start, host, port)


@app.command(
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
    add_help_option=False,
)
def manage(context: typer.Context, data_dir: DataDir = None) -> None:
    """Run one of Django's management commands, such as `account`."""
    from kscheduler_ui.common import startup

    _choose_data(data_dir, demo=False)
    startup.manage(["kscheduler manage", *context.args])


def _choose_data(data_dir: Path | None, demo: bool) -> None:
    if data_dir:
        os.environ["KSCHEDULER_DATA_DIR"] = str(data_dir)
    if demo:
        os.environ["KSCHEDULER_DEMO"] = "true"


def main() -> None:
    app()
