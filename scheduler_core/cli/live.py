"""`kscheduler live`."""

from enum import StrEnum
from typing import Annotated

import typer

from scheduler_core.cli import options
from scheduler_core.cli.terminal import printable, refusing_bad_input, writing_results
from scheduler_core.cluster.target import CURRENT, Target


class Action(StrEnum):
    OFF = "off"
    ON = "on"
    STATUS = "status"


@options.connecting
def live(
    action: Annotated[Action, typer.Argument(help="What to do.")],
    config: options.Config = None,
    scheduler_name: options.SchedulerName = None,
    lock_object_namespace: options.LockNamespace = None,
    lock_object_name: options.LockName = None,
    target: Target = CURRENT,
) -> None:
    """Stop every replica from binding, or let them again, through the Kubernetes API alone."""
    # The other commands should not pay for these imports.
    from scheduler_core.cli.switching import switch_and_tell
    from scheduler_core.live.scheduler.config import read_live_config

    with refusing_bad_input():
        plan = read_live_config(config, scheduler_name, lock_object_namespace, lock_object_name)
        on = None if action is Action.STATUS else action is Action.ON
        lines = switch_and_tell(plan, target, on)
    with writing_results():
        typer.echo("\n".join(map(printable, lines)))
