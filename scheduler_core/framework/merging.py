"""kube-scheduler's rules for combining a profile's plugin lists with the defaults."""

from collections.abc import Callable, Sequence

from scheduler_core.framework.config import PluginEntry, PluginSet
from scheduler_core.model.errors import InputError


def merge_multi_point(defaults: Sequence[PluginEntry], custom: PluginSet) -> list[PluginEntry]:
    """A default that is listed again is replaced where it stands. Anything else goes last."""
    disabled = {entry.name for entry in custom.disabled}
    kept = [] if "*" in disabled else [entry for entry in defaults if entry.name not in disabled]
    listed = {entry.name: entry for entry in custom.enabled}
    in_place = {entry.name for entry in kept}
    return [listed.get(entry.name, entry) for entry in kept] + [
        entry for entry in custom.enabled if entry.name not in in_place
    ]


def entries_at_point(
    multi_point: Sequence[PluginEntry], own: PluginSet, takes_part: Callable[[str], bool]
) -> list[PluginEntry]:
    """The plugins of one extension point, in the order they run."""
    disabled = {entry.name for entry in own.disabled}
    if "*" in disabled:
        return list(own.enabled)
    inherited = [e for e in multi_point if takes_part(e.name) and e.name not in disabled]
    inherited_names = {entry.name for entry in inherited}
    own_names = {entry.name for entry in own.enabled}
    return [
        *(entry for entry in own.enabled if entry.name in inherited_names),
        *(entry for entry in inherited if entry.name not in own_names),
        *(entry for entry in own.enabled if entry.name not in inherited_names),
    ]


def refuse_repeats(names: Sequence[str], field: str, attribute: str = "name") -> None:
    first: dict[str, int] = {}
    for index, name in enumerate(names):
        if first.setdefault(name, index) != index:
            raise InputError(f"{name!r} is listed twice", field=f"{field}[{index}].{attribute}")
