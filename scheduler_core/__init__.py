"""The Kubernetes scheduling framework, exact to kube-scheduler.

The names here and in `scheduler_core.plugin_api` are the public API. The rest may change.
"""

import importlib
from typing import TYPE_CHECKING

from scheduler_core.model.errors import InputError
from scheduler_core.versions import MIRRORED_KUBERNETES, __version__

if TYPE_CHECKING:
    from scheduler_core.explain import Explainer, Explanation
    from scheduler_core.explain.report import to_json
    from scheduler_core.framework.config import read_config
    from scheduler_core.plugins import build_engine
    from scheduler_core.simulate.rehearsal import rehearse
    from scheduler_core.simulate.scenario import read_scenario
    from scheduler_core.snapshot import load

__all__ = [
    "MIRRORED_KUBERNETES",
    "Explainer",
    "Explanation",
    "InputError",
    "__version__",
    "build_engine",
    "load",
    "read_config",
    "read_scenario",
    "rehearse",
    "to_json",
]

# Importing any module runs this one first, and few of them need the whole engine.
_MODULES = {
    "Explainer": "explain",
    "Explanation": "explain",
    "build_engine": "plugins",
    "load": "snapshot",
    "read_config": "framework.config",
    "read_scenario": "simulate.scenario",
    "rehearse": "simulate.rehearsal",
    "to_json": "explain.report",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_MODULES]
