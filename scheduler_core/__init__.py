"""The Kubernetes scheduling framework, exact to kube-scheduler.

The names here and in `scheduler_core.plugin_api` are the public API. The rest may change.
"""

from scheduler_core.explain import Explainer, Explanation
from scheduler_core.explain.report import to_json
from scheduler_core.framework.config import read_config
from scheduler_core.model.errors import InputError
from scheduler_core.plugins import build_engine
from scheduler_core.simulate.rehearsal import rehearse
from scheduler_core.simulate.scenario import read_scenario
from scheduler_core.snapshot import load
from scheduler_core.versions import MIRRORED_KUBERNETES, __version__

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
