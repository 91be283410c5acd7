"""The plugin registry: built-in plugins, and those from installed packages' entry points."""

import difflib
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from scheduler_core.framework.config import PluginEntry
from scheduler_core.framework.plugin import Plugin
from scheduler_core.model.errors import InputError
from scheduler_core.model.garbage_collection import free_memory_at_exit
from scheduler_core.versions.kubernetes import KubernetesVersion

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

ENTRY_POINT_GROUP = "kscheduler.plugins"
_TYPO_LIKENESS, _TYPO_LETTERS = 0.85, 2


class Registry:
    def __init__(
        self,
        plugins: Iterable[type[Plugin]],
        defaults: Sequence[PluginEntry],
        *,
        may_load_code: bool,
    ) -> None:
        self._defaults = defaults
        self._plugins = {plugin.__name__: plugin for plugin in plugins}
        self._may_load_code = may_load_code

    def defaults(self, version: KubernetesVersion | None = None) -> list[PluginEntry]:
        """A version's default multiPoint list. Without one, that of the newest, all gates on."""

        def is_default(plugin: type[Plugin]) -> bool:
            if version is None:
                return plugin.default_with is None
            return all(version.has(each) for each in (plugin.default_with, plugin.gate) if each)

        return [entry for entry in self._defaults if is_default(self.get(entry.name))]

    def knows(self, name: str) -> bool:
        return name in self._plugins or name in self._installed

    def get(self, name: str) -> type[Plugin]:
        """The plugin's class. An installed plugin is imported only when a config enables it."""
        if name not in self._plugins:
            if name not in self._installed:
                raise InputError(self.unknown(name))
            self._plugins[name] = self._load(name)
        return self._plugins[name]

    def unknown(self, name: str) -> str:
        known = {known.lower(): known for known in (*self._plugins, *self._installed)}
        closest = difflib.get_close_matches(name.lower(), known, n=1, cutoff=_TYPO_LIKENESS)
        # The length check is for names such as NodeResourcesFitPlus: a real plugin, not a typo.
        if closest and abs(len(closest[0]) - len(name)) <= _TYPO_LETTERS:
            return f"there is no plugin {name!r}; the closest known name is {known[closest[0]]!r}"
        return (
            f"the plugin {name!r} is not modelled. To go on without it, take it out of a copy of "
            "the config; answers then leave out what it filters or scores"
        )

    def _load(self, name: str) -> type[Plugin]:
        entry = self._installed[name]
        if not self._may_load_code:
            raise InputError(
                f"{name!r} is an installed plugin, and an uploaded config may not load code: "
                "pass the config on the command line instead"
            )
        free_memory_at_exit()
        try:
            plugin = entry.load()
        except Exception as error:
            raise InputError(f"plugin {name!r} ({entry.value}) did not load: {error!r}") from error
        if not (isinstance(plugin, type) and issubclass(plugin, Plugin)):
            raise InputError(f"plugin {name!r} ({entry.value}) is not a subclass of Plugin")
        return plugin

    @cached_property
    def _installed(self) -> "dict[str, EntryPoint]":
        from importlib.metadata import entry_points  # Slow, and most runs never need it.

        return {entry.name: entry for entry in entry_points(group=ENTRY_POINT_GROUP)}
