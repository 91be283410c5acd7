import os
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser


class Command(BaseCommand):
    help = "Copy the embedded database to a new file, as of one moment, while it is in use."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *, file: Path, **_: Any) -> None:
        if settings.DEPLOYED:
            raise CommandError("the database is PostgreSQL: back it up with pg_dump")
        source = Path(settings.DATABASES["default"]["NAME"])
        if not source.exists():
            raise CommandError(f"there is no database at {source}: check --data-dir")
        if file.exists():
            raise CommandError(f"{file} exists, and is left as it is")
        try:
            # A draft is readable by its owner alone, and takes the name only once it is whole.
            with NamedTemporaryFile(dir=file.parent) as draft:
                with closing(sqlite3.connect(source)) as database:
                    database.execute("VACUUM INTO ?", [draft.name])
                os.fsync(draft.fileno())
                os.link(draft.name, file)
        except (OSError, sqlite3.Error) as error:
            reason = getattr(error, "strerror", None) or error
            raise CommandError(f"{file} cannot be written: {reason}") from None
        self.stdout.write(f"Saved {file.stat().st_size / 1e6:,.1f} MB to {file}.")
