"""`kscheduler webhook`."""

from typing import Annotated

import typer

from scheduler_core.cli import options
from scheduler_core.cli.terminal import refusing_bad_input
from scheduler_core.cluster.target import CURRENT, Target


@options.connecting
def webhook(
    tls_cert_file: Annotated[str, typer.Option(metavar="FILE", help="The certificate, as PEM.")],
    tls_private_key_file: Annotated[str, typer.Option(metavar="FILE", help="Its key.")],
    config: options.Config = None,
    scheduler_name: options.SchedulerName = None,
    lock_object_namespace: options.LockNamespace = None,
    lock_object_name: options.LockName = None,
    target: Target = CURRENT,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 9443,
) -> None:
    """Serve the admission webhook that gives new pods to this scheduler while it is binding."""
    # The other commands should not pay for these imports.
    from scheduler_core.live.logs import configure_logging
    from scheduler_core.live.scheduler.config import read_live_config
    from scheduler_core.live.webhook.server import serve

    configure_logging()
    with refusing_bad_input():
        plan = read_live_config(config, scheduler_name, lock_object_namespace, lock_object_name)
        serve(plan, target, host, port, tls_cert_file, tls_private_key_file)
