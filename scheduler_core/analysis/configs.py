"""Merging the configs of two schedulers, and comparing what two configs may load."""

import msgspec
from msgspec.structs import replace

from scheduler_core.framework.config import SchedulerConfig, with_scheduler_name
from scheduler_core.framework.engine import Engine
from scheduler_core.plugins import DEFAULT_PLUGINS, EXTRA_PLUGINS

_BUILT_IN = {plugin.__name__ for plugin in (*DEFAULT_PLUGINS, *EXTRA_PLUGINS)}


def joint_config(theirs: Engine, ours: Engine | None) -> SchedulerConfig:
    """Their config with our profiles added, unless ours need another queue or installed plugins."""
    if ours is None:
        return theirs.config
    sorts = {p.queue_sort.name for engine in (theirs, ours) for p in engine.profiles.values()}
    if len(sorts) > 1 or _installed_plugins(ours.config):
        return theirs.config
    named = with_scheduler_name(theirs.config, next(iter(theirs.profiles))).profiles
    added = tuple(p for p in ours.config.profiles if p.scheduler_name not in theirs.profiles)
    return replace(theirs.config, profiles=named + added)


def loads_nothing_new(config: SchedulerConfig, known: SchedulerConfig) -> bool:
    """Whether it has the known config's extenders, and only that one's installed plugins."""
    same_extenders = config.extenders == known.extenders
    return same_extenders and _installed_plugins(config) <= _installed_plugins(known)


def _installed_plugins(config: SchedulerConfig) -> set[tuple[str, bytes]]:
    """Each plugin of another package that is enabled, and each one's arguments."""
    found = set()
    for profile in config.profiles:
        for plugins in profile.plugins.by_point().values():
            found |= {(entry.name, b"") for entry in plugins.enabled}
        found |= {(entry.name, msgspec.json.encode(entry.args)) for entry in profile.plugin_config}
    return {mention for mention in found if mention[0] not in _BUILT_IN}
