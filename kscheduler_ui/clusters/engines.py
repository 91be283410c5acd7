"""The engine for a stored configuration."""

from contextlib import suppress
from functools import lru_cache

from kscheduler_ui.clusters.models import Configuration
from scheduler_core import InputError, build_engine, read_config
from scheduler_core.framework.config_file import config_digest, parse_config
from scheduler_core.framework.engine import Engine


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
