"""`kscheduler schedule`."""

from typing import Annotated

import typer

from scheduler_core.cli import options
from scheduler_core.cli.inputs import engine_from
from scheduler_core.cli.terminal import refusing_bad_input
from scheduler_core.cluster.target import CURRENT, Target

LeaderElect = Annotated[
    bool | None,
    typer.Option(
        "--leader-elect/--no-leader-elect",
        help="Bind only while holding the Lease, so that replicas can stand by.",
        show_default="on",
        # Beside the others, its two long names would have them all cut short.
        rich_help_panel="Leader election",
    ),
]
Qps = Annotated[
    float | None,
    typer.Option(metavar="N", help="Requests a second; 0 lifts the limit.", show_default="50"),
]
Burst = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Requests that may go at once.", show_default="100"),
]
Port = Annotated[
    int | None,
    typer.Option(
        min=0,
        max=65535,
        metavar="N",
        help="Serve /metrics, /healthz and /readyz here; 0 picks a free port.",
        show_default="off",
    ),
]


@options.connecting
def schedule(
    config: options.Config = None,
    scheduler_name: options.SchedulerName = None,
    leader_elect: LeaderElect = None,
    lock_object_namespace: options.LockNamespace = None,
    lock_object_name: options.LockName = None,
    kube_api_qps: Qps = None,
    kube_api_burst: Burst = None,
    target: Target = CURRENT,
    port: Port = None,
    host: Annotated[str, typer.Option(help="The address for --port.")] = "127.0.0.1",
) -> None:
    """Bind the pods that name this scheduler, until stopped. This changes the cluster."""
    # The other commands should not pay for these imports.
    from scheduler_core.cli import headless
    from scheduler_core.live.logs import configure_logging
    from scheduler_core.live.scheduler.config import read_live_config

    configure_logging()
    with refusing_bad_input():
        plan = read_live_config(config, scheduler_name, lock_object_namespace, lock_object_name)
        plan = plan.overridden(elect=leader_elect, qps=kube_api_qps, burst=kube_api_burst)
        headless.run(plan, engine_from(plan.config, config or ""), target, host, port)
