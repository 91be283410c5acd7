"""`--data-dir`. Every command imports it, so it stands apart from the heavier options."""

import os
from pathlib import Path
from typing import Annotated

import typer

DataDir = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Where the database lives.", show_default="your data folder"),
]


def choose_data(data_dir: Path | None, demo: bool) -> None:
    if data_dir:
        os.environ["KSCHEDULER_DATA_DIR"] = str(data_dir)
    if demo:
        os.environ["KSCHEDULER_DEMO"] = "true"
