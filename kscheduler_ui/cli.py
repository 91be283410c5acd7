"""The `kscheduler` command: the core's commands, and those that load Django."""

import os
import sys

import typer

from kscheduler_ui.process.data_option import DataDir, choose_data
from scheduler_core.cli import RootCommand, app
from scheduler_core.model.garbage_collection import begin_process, leave_memory_to_the_system

__all__ = ["app", "main"]

RootCommand.locations |= {
    "serve": "kscheduler_ui.process.serve_command:serve",
    "role": "kscheduler_ui.process.role_commands:role_app",
}


@app.command(
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
    add_help_option=False,
)
def manage(context: typer.Context, data_dir: DataDir = None) -> None:
    """Run one of Django's management commands, such as `account`."""
    from kscheduler_ui.common import startup

    choose_data(data_dir, demo=False)
    startup.manage(["kscheduler manage", *context.args])


def main(prog_name: str | None = None) -> None:
    # Importing NumPy starts a thread for each core, and each spins for a while. They only serve
    # matrix products, of which there are none.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    begin_process()
    try:
        app(prog_name=prog_name)
    except SystemExit as ending:
        # Django's connections close when they are freed, and only then does SQLite merge its log.
        if "django" not in sys.modules:
            leave_memory_to_the_system(ending)
        raise
