"""A profile: the plugins that schedule pods of one `schedulerName`, ready to run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from scheduler_core.framework import plugin as points
from scheduler_core.framework.config import PluginEntry, PluginSet, ProfileConfig
from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.plugin import EXTENSION_POINTS, Args, Plugin
from scheduler_core.framework.registry import Registry
from scheduler_core.framework.results import Remedy
from scheduler_core.model.decoding import convert
from scheduler_core.model.errors import InputError, located
from scheduler_core.versions.kubernetes import KubernetesVersion


def merge_multi_point(defaults: Sequence[PluginEntry], custom: PluginSet) -> list[PluginEntry]:
    """Merges custom multiPoint plugins into the defaults. A repeated one keeps its position."""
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


def reject_duplicates(names: Sequence[str], field: str, attribute: str = "name") -> None:
    first: dict[str, int] = {}
    for index, name in enumerate(names):
        if first.setdefault(name, index) != index:
            raise InputError(f"{name!r} is listed twice", field=f"{field}[{index}].{attribute}")


@dataclass(frozen=True)
class Profile:
    name: str
    percentage_of_nodes_to_score: int | None
    plugins: dict[str, Plugin]
    weights: dict[str, int]
    warnings: list[str]
    pre_enqueues: list[points.PreEnqueue]
    queue_sort: points.QueueSort
    pre_filters: list[points.PreFilter]
    filters: list[points.Filter]
    post_filters: list[points.PostFilter]
    pre_scores: list[points.PreScore]
    scores: list[points.Score]
    reserves: list[points.Reserve]
    permits: list[points.Permit]
    pre_binds: list[points.PreBind]
    binds: list[points.Bind]
    post_binds: list[points.PostBind]
    victim_rules: list[points.VictimRules]
    config: ProfileConfig
    registry: Registry

    def at_points(self) -> dict[str, Any]:
        """Its lists by field name, which are the plugins of each extension point, and warnings."""
        return {name: own for name, own in vars(self).items() if isinstance(own, list)}

    @cached_property
    def without_claims(self) -> "Profile":
        """For a pod that has none. Calling each plugin only to be skipped adds up."""
        # One that lacks its PreFilter or PreScore fails every pod, or must be asked anyway.
        unprepared = {p.name for p in self.scores} - {p.name for p in self.pre_scores}
        idle = [
            plugin
            for plugin in self.pre_filters
            if plugin.only_for_claims and plugin.name not in unprepared
        ]
        kept: dict[str, Any] = {
            point: [plugin for plugin in own if plugin not in idle]
            for point, own in self.at_points().items()
        }
        # A PostFilter's message can depend on whether its PreFilter was reached.
        kept["post_filters"] = self.post_filters
        kept["pre_filters"] = [
            p for p in self.pre_filters if p not in idle or isinstance(p, points.PostFilter)
        ]
        return replace(self, **kept)

    def under(self, version: KubernetesVersion) -> "Profile":
        """The profile as that version runs it: with its default plugins, and none that is off."""
        # A plugin's place depends on whether it is a default, so the config is merged anew.
        entries = _entries_by_point(self.config, self.registry, version)
        names = {point: [entry.name for entry in found] for point, found in entries.items()}
        added = [name for name in names["preFilter"] + names["filter"] if name not in self.plugins]
        plugins = self.plugins | {n: _instantiate(n, self.config, self.registry) for n in added}
        on: dict[str, Any] = {n: p for n, p in plugins.items() if not p.gate or version.has(p.gate)}
        off = [plugin for name, plugin in plugins.items() if name not in on]
        kept: dict[str, Any] = {
            point: [plugin for plugin in own if plugin not in off]
            for point, own in self.at_points().items()
        }
        kept["pre_filters"] = [on[name] for name in names["preFilter"] if name in on]
        kept["filters"] = [on[name] for name in names["filter"] if name in on]
        kept["post_filters"] = [
            on.get(name) or _SwitchedOff(name)
            for name in names["postFilter"]
            if plugins[name] in self.post_filters
        ]
        return replace(self, plugins=on, **kept)


class _SwitchedOff(points.PostFilter):
    """What is left of a PostFilter plugin that a config enables while its gate is off."""

    def __init__(self, name: str) -> None:
        self.name = name

    def post_filter(self, cycle: Cycle, filtering: object) -> Remedy:
        return Remedy("plugin disabled")


def build_profile(config: ProfileConfig, registry: Registry) -> Profile:
    entries = _entries_by_point(config, registry)
    if len(entries["queueSort"]) != 1:
        problem = f"exactly one plugin is needed, not {len(entries['queueSort'])}"
        raise InputError(problem, field="plugins.queueSort")
    if not entries["bind"]:
        raise InputError("at least one plugin is needed", field="plugins.bind")
    reject_duplicates([entry.name for entry in config.plugin_config], "pluginConfig")
    names = {entry.name: None for at_point in entries.values() for entry in at_point}
    plugins = {name: _instantiate(name, config, registry) for name in names}
    at: dict[str, list[Any]] = {
        point: [plugins[entry.name] for entry in at_point] for point, at_point in entries.items()
    }
    return Profile(
        name=config.scheduler_name,
        percentage_of_nodes_to_score=config.percentage_of_nodes_to_score,
        plugins=plugins,
        weights={entry.name: entry.weight or 1 for entry in entries["score"]},
        warnings=_unknown_name_warnings(config, registry) + _unused_args_warnings(config, plugins),
        pre_enqueues=at["preEnqueue"],
        queue_sort=at["queueSort"][0],
        pre_filters=at["preFilter"],
        filters=at["filter"],
        post_filters=at["postFilter"],
        pre_scores=at["preScore"],
        scores=at["score"],
        reserves=at["reserve"],
        permits=at["permit"],
        pre_binds=at["preBind"],
        binds=at["bind"],
        post_binds=at["postBind"],
        victim_rules=[p for p in plugins.values() if isinstance(p, points.VictimRules)],
        config=config,
        registry=registry,
    )


def _entries_by_point(
    config: ProfileConfig, registry: Registry, version: KubernetesVersion | None = None
) -> dict[str, list[PluginEntry]]:
    sets = config.plugins.by_point()
    for point, plugin_set in sets.items():
        field = f"plugins.{point}.enabled"
        reject_duplicates([entry.name for entry in plugin_set.enabled], field)
        for index, entry in enumerate(plugin_set.enabled):
            with located(field=f"{field}[{index}].name"):
                _check_takes_part(registry.get(entry.name), entry.name, point)
    multi_point = merge_multi_point(registry.defaults(version), sets["multiPoint"])

    def at(point: str) -> list[PluginEntry]:
        def takes_part(name: str) -> bool:
            return issubclass(registry.get(name), EXTENSION_POINTS[point])

        merged = entries_at_point(multi_point, sets[point], takes_part)
        entries = [entry for entry in merged if takes_part(entry.name)]
        for asking in (*merged, *(multi_point if point == "queueSort" else ())):
            name = registry.get(asking.name).stand_ins.get(point)
            needless = entries if point == "queueSort" else [e for e in entries if e.name == name]
            if name and not needless:
                entries.append(PluginEntry(name))
        return entries

    found = {point: at(point) for point in EXTENSION_POINTS}
    for name in dict.fromkeys(entry.name for entries in found.values() for entry in entries):
        plugin = registry.get(name)
        for point, base in EXTENSION_POINTS.items() if plugin.indivisible else ():
            named = {entry.name for entry in (*found[point], *sets[point].disabled)}
            if issubclass(plugin, base) and name not in named:
                found[point].append(PluginEntry(name))
    return found


def _check_takes_part(plugin: type[Plugin], name: str, point: str) -> None:
    its_points = [p for p, base in EXTENSION_POINTS.items() if issubclass(plugin, base)]
    if not its_points:
        raise InputError(f"{name} extends no extension point")
    if point not in ("multiPoint", *its_points, *plugin.idle_points):
        raise InputError(f"{name} is no {point} plugin; it extends {', '.join(its_points)}")


def _instantiate(name: str, config: ProfileConfig, registry: Registry) -> Plugin:
    plugin_type = registry.get(name)
    field, args = "pluginConfig", {}
    for index, entry in enumerate(config.plugin_config):
        if entry.name == name and plugin_type.args_type is not Args:
            field = f"pluginConfig[{index}].args"
            if (kind := entry.args.get("kind")) not in (None, f"{name}Args"):
                raise InputError(f"expected {name}Args, not {kind!r}", field=f"{field}.kind")
            args = {k: v for k, v in entry.args.items() if k not in ("apiVersion", "kind")}
    try:
        plugin = plugin_type(convert(args, plugin_type.args_type))
    except InputError as error:
        raise error.within(field=field) from None
    except Exception as error:
        raise InputError(f"plugin {name} did not start: {error!r}", field=field) from error
    kinds = plugin.wakes_on
    if not (isinstance(kinds, tuple) and all(isinstance(kind, type) for kind in kinds)):
        raise InputError(f"plugin {name}'s wakes_on is not a tuple of classes", field="plugins")
    plugin.name = name
    return plugin


def _unused_args_warnings(config: ProfileConfig, plugins: dict[str, Plugin]) -> list[str]:
    return [
        f"pluginConfig[{index}] has no effect: {entry.name} takes no arguments"
        for index, entry in enumerate(config.plugin_config)
        if entry.args and entry.name in plugins and plugins[entry.name].args_type is Args
    ]


def _unknown_name_warnings(config: ProfileConfig, registry: Registry) -> list[str]:
    """Warnings about unknown plugins in `disabled` and pluginConfig, which upstream ignores."""
    named = [
        (f"plugins.{point}.disabled[{index}]", entry.name)
        for point, plugin_set in config.plugins.by_point().items()
        for index, entry in enumerate(plugin_set.disabled)
    ] + [(f"pluginConfig[{i}]", entry.name) for i, entry in enumerate(config.plugin_config)]
    return [
        f"{field} has no effect: {registry.unknown(name)}"
        for field, name in named
        if name != "*" and not registry.knows(name)
    ]
