"""The `kscheduler` command: the core's commands, and `serve`."""

from scheduler_core.cli import app


def main() -> None:
    app()
