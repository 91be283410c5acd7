"""A group of commands that imports only the one that is asked for."""

import pkgutil
from collections import UserDict
from typing import Any, ClassVar

import typer
from typer.core import TyperGroup


class LazyGroup(TyperGroup):
    """Importing every command and building its options would take longer than many answers."""

    locations: ClassVar[dict[str, str]] = {}
    """`module:name` of each command's function, or of its Typer if it has subcommands."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = _Commands({**self.locations, **self.commands})


class _Commands(UserDict[str, Any]):
    def __getitem__(self, name: str) -> Any:
        if isinstance(location := self.data[name], str):
            found, holder = pkgutil.resolve_name(location), typer.Typer()
            if isinstance(found, typer.Typer):
                holder.add_typer(found, name=name)
            else:
                holder.command(name)(found)
            self.data[name] = typer.main.get_group(holder).commands[name]
        return self.data[name]
