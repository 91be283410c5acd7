"""`kscheduler serve`."""

import os
from typing import Annotated

import typer

from kscheduler_ui.process.data_option import DataDir, choose_data
from kscheduler_ui.process.options import (
    ClusterName,
    Demo,
    LiveConfigFile,
    StartOptions,
    over_environment,
)
from scheduler_core.cli import options
from scheduler_core.cluster.target import Impersonation
from scheduler_core.model.control_plane import ControlPlane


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
    choose_data(data_dir, demo)
    if kubeconfig:
        os.environ["KUBECONFIG"] = kubeconfig
    choice = over_environment(choice)
    start = StartOptions(
        files or [], kubeconfig, context, config, live_config, name or "", choice, instance_types
    )
    run_server(start, host, port)
