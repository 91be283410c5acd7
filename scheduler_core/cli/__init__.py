"""The `kscheduler` commands that need no web framework."""

from typing import Annotated, Any

import typer

from scheduler_core.cli.lazy_group import LazyGroup
from scheduler_core.cli.terminal import BAD_INPUT, NOT_JUDGED, warn
from scheduler_core.model.errors import InputError, NotJudgedError
from scheduler_core.versions import __version__
from scheduler_core.versions.releases import NEWEST, OLDEST


class RootCommand(LazyGroup):
    locations = {
        "explain": "scheduler_core.cli.explain:explain",
        "simulate": "scheduler_core.cli.simulate:simulate_app",
        "rebalance": "scheduler_core.cli.rebalance:rebalance",
        "snapshot": "scheduler_core.cli.snapshot:snapshot",
        "schedule": "scheduler_core.cli.live:schedule",
        "live": "scheduler_core.cli.live:live",
        "webhook": "scheduler_core.cli.live:webhook",
    }

    def invoke(self, ctx: Any) -> Any:
        """Turns an InputError from any subcommand into a message and an exit code."""
        try:
            return super().invoke(ctx)
        except InputError as error:
            warn(f"Error: {error}")
            code = NOT_JUDGED if isinstance(error, NotJudgedError) else BAD_INPUT
            raise typer.Exit(code) from None


app = typer.Typer(
    cls=RootCommand,
    name="kscheduler",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"kscheduler {__version__}, mirroring kube-scheduler 1.{OLDEST} to 1.{NEWEST}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """See why a Pod landed where it did, or why it is Pending."""
