"""The engine for a stored configuration."""

from contextlib import suppress
from functools import lru_cache

from kscheduler_ui.clusters.models import Configuration
from scheduler_core import InputError, build_engine, read_config
from scheduler_core.framework.config import SchedulerConfig
from scheduler_core.framework.config_file import config_digest, parse_config
from scheduler_core.framework.engine import Engine
from scheduler_core.live.profile import under_name
from scheduler_core.plugins.presets import PRESETS


def engine_for(configuration: Configuration) -> Engine:
    """Raises InputError, for instance if a plugin that it enables is no longer installed."""
    return _build(configuration.document, configuration.digest, configuration.path)


@lru_cache(maxsize=32)
def _build(document: str, digest: str, path: str) -> Engine:
    config = parse_config(document.encode(), path or "the stored config")
    if path:
        # Extenders' TLS settings are not stored, so they come from the file while it is unchanged.
        with suppress(InputError):
            if config_digest(on_disk := read_config(path)) == digest:
                config = on_disk
    return build_engine(config, trusted=bool(path))


def config_name(configuration: Configuration) -> str:
    """What to call it on a page."""
    if configuration.path:
        return configuration.path
    config = under_name(parse_config(configuration.document.encode()), None)
    name = config.profiles[0].scheduler_name
    known = {"kube-scheduler's defaults": SchedulerConfig()}
    known |= {f"the {title} preset": preset for title, preset in PRESETS.items()}
    same = (title for title, other in known.items() if under_name(other, name) == config)
    return next(same, f"the uploaded config {configuration.digest}")
