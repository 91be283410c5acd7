"""The engine for a stored configuration."""

from functools import lru_cache

import msgspec
from msgspec.structs import replace

from kscheduler_ui.clusters.models import Configuration
from scheduler_core import InputError, build_engine, read_config
from scheduler_core.demo.world import DEMO_CONFIG
from scheduler_core.framework.config import SchedulerConfig, parse_config
from scheduler_core.framework.engine import Engine
from scheduler_core.live.scheduler.config import with_scheduler_name
from scheduler_core.plugins import DEFAULT_PLUGINS, EXTRA_PLUGINS
from scheduler_core.plugins.presets import PRESETS

_BUILT_IN = {plugin.__name__ for plugin in (*DEFAULT_PLUGINS, *EXTRA_PLUGINS)}


def engine_for(configuration: Configuration) -> Engine:
    """Raises InputError, for instance if a plugin that it enables is no longer installed."""
    return _build(configuration.document, configuration.path)


@lru_cache(maxsize=32)
def _build(document: str, path: str) -> Engine:
    config = parse_config(document.encode(), path or "the stored config")
    if path:
        config = _with_tls(config, path)
    return build_engine(config, trusted=bool(path))


def _with_tls(config: SchedulerConfig, path: str) -> SchedulerConfig:
    """Extenders' TLS settings are not stored, so they come from the file. Raises InputError."""
    if not any(e.enable_https or e.url_prefix.startswith("https:") for e in config.extenders):
        return config
    on_disk = {extender.url_prefix: extender.tls_config for extender in read_config(path).extenders}
    if gone := [e.url_prefix for e in config.extenders if e.url_prefix not in on_disk]:
        raise InputError(f"no longer has the TLS settings of the extender {gone[0]}", file=path)
    extenders = (replace(e, tls_config=on_disk[e.url_prefix]) for e in config.extenders)
    return replace(config, extenders=tuple(extenders))


def config_name(configuration: Configuration) -> str:
    """What to call it on a page."""
    if configuration.path:
        return configuration.path
    config = parse_config(configuration.document.encode())
    if config == DEMO_CONFIG:
        return "the demo's config"
    config = with_scheduler_name(config, None)
    name = config.profiles[0].scheduler_name
    known = {"kube-scheduler's defaults": SchedulerConfig()}
    known |= {f"the {title} preset": preset for title, preset in PRESETS.items()}
    same = (title for title, other in known.items() if with_scheduler_name(other, name) == config)
    return next(same, f"the uploaded config {configuration.digest}")


def joint_config(mirrored: Configuration, own: Configuration | None) -> SchedulerConfig:
    """With live mode's profiles too, unless they need another queue or installed plugins."""
    theirs = engine_for(mirrored)
    if own is None:
        return theirs.config
    ours = engine_for(own)
    sorts = {p.queue_sort.name for engine in (theirs, ours) for p in engine.profiles.values()}
    if len(sorts) > 1 or _mentions(ours.config):
        return theirs.config
    named = with_scheduler_name(theirs.config, next(iter(theirs.profiles))).profiles
    added = tuple(p for p in ours.config.profiles if p.scheduler_name not in theirs.profiles)
    return replace(theirs.config, profiles=named + added)


def simulating_engine(config: SchedulerConfig, base: Configuration) -> Engine:
    """A config from the web is trusted only as far as it repeats a trusted one's extenders and
    plugins. Raises InputError.
    """
    return build_engine(config, trusted=is_within(config, base))


def is_within(config: SchedulerConfig, base: Configuration) -> bool:
    known = engine_for(base).config
    return (
        bool(base.path)
        and config.extenders == known.extenders
        and _mentions(config) <= _mentions(known)
    )


def _mentions(config: SchedulerConfig) -> set[tuple[str, bytes]]:
    """Each installed plugin that is enabled, and each one's arguments."""
    found = set()
    for profile in config.profiles:
        for plugins in profile.plugins.by_point().values():
            found |= {(entry.name, b"") for entry in plugins.enabled}
        found |= {(entry.name, msgspec.json.encode(entry.args)) for entry in profile.plugin_config}
    return {mention for mention in found if mention[0] not in _BUILT_IN}
