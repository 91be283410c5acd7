"""The `kscheduler` commands that need no web framework."""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from scheduler_core.cli.autoscale import autoscale
from scheduler_core.cli.capacity import capacity_app
from scheduler_core.cli.explain import explain
from scheduler_core.cli.live import live, schedule, webhook
from scheduler_core.cli.rebalance import rebalance
from scheduler_core.cli.replay import replay
from scheduler_core.cli.simulate import simulate_app
from scheduler_core.cli.snapshot import snapshot
from scheduler_core.cli.terminal import BAD_INPUT, NOT_JUDGED, warn
from scheduler_core.cli.usage import usage_app
from scheduler_core.model.errors import InputError, NotJudgedError
from scheduler_core.versions import __version__
from scheduler_core.versions.releases import NEWEST, OLDEST


class _RootCommand(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """Turns an InputError from any subcommand into a message and an exit code."""
        try:
            return super().invoke(ctx)
        except InputError as error:
            warn(f"Error: {error}")
            code = NOT_JUDGED if isinstance(error, NotJudgedError) else BAD_INPUT
            raise typer.Exit(code) from None


app = typer.Typer(
    cls=_RootCommand,
    name="kscheduler",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(explain)
simulate_app.add_typer(capacity_app)
simulate_app.add_typer(usage_app)
simulate_app.command()(autoscale)
simulate_app.command()(replay)
app.add_typer(simulate_app, name="simulate")
app.command()(rebalance)
app.command()(snapshot)
app.command()(schedule)
app.command()(live)
app.command()(webhook)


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
