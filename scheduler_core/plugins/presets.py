"""Preset configs (spreading, bin-packing), for when a cluster's real config is not available."""

from msgspec.structs import replace

from scheduler_core.framework.config import PluginConfig, ProfileConfig, SchedulerConfig

PRESET_PLUGIN = "NodeResourcesFit"
"""A preset changes this plugin's scores, and nothing else."""

_STRATEGIES = {"spreading": "LeastAllocated", "bin-packing": "MostAllocated"}


def with_preset(config: SchedulerConfig, name: str) -> SchedulerConfig:
    """The config with the preset's scoring strategy in every profile. Raises KeyError."""
    profiles = config.profiles or (ProfileConfig(),)
    return replace(config, profiles=tuple(_scoring_by(p, _STRATEGIES[name]) for p in profiles))


def _scoring_by(profile: ProfileConfig, strategy: str) -> ProfileConfig:
    args = {entry.name: entry.args for entry in profile.plugin_config}
    args[PRESET_PLUGIN] = args.get(PRESET_PLUGIN, {}) | {"scoringStrategy": {"type": strategy}}
    return replace(profile, plugin_config=tuple(PluginConfig(*entry) for entry in args.items()))


PRESETS: dict[str, SchedulerConfig] = {
    name: with_preset(SchedulerConfig(), name) for name in _STRATEGIES
}
