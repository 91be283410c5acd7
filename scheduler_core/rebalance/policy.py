"""Reads and validates a DeschedulerPolicy (descheduler/v1alpha2)."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from scheduler_core.framework.config import ConfigStruct, PluginConfig
from scheduler_core.model.coercion import did_you_mean
from scheduler_core.model.decoding import convert
from scheduler_core.model.errors import InputError, located
from scheduler_core.model.meta import Count
from scheduler_core.model.selector_syntax import parse_selector
from scheduler_core.model.selectors import Selector
from scheduler_core.rebalance.descheduler.default_evictor import DefaultEvictor
from scheduler_core.rebalance.descheduler.strategy_run import PolicyLimits
from scheduler_core.rebalance.strategies import STRATEGIES
from scheduler_core.rebalance.strategies.base import Strategy
from scheduler_core.snapshot import parse_documents, read_documents
from scheduler_core.snapshot.configs import find_configs, only_config
from scheduler_core.state.datastructures import distinct

API_VERSION = "descheduler/v1alpha2"
KIND = "DeschedulerPolicy"

_EVICTOR = DefaultEvictor.__name__
_Plugin = Strategy | DefaultEvictor
_PLUGINS: dict[str, type[_Plugin]] = {_EVICTOR: DefaultEvictor, **STRATEGIES}
_HELM_VALUES_KEY = "deschedulerPolicy"
_EVICTOR_POINTS = ("filter", "preEvictionFilter", "preevictionfilter", "evict")


class DeschedulerPluginSet(ConfigStruct, frozen=True):
    enabled: tuple[str, ...] = ()
    disabled: tuple[str, ...] = ()


class DeschedulerPlugins(ConfigStruct, frozen=True):
    deschedule: DeschedulerPluginSet = DeschedulerPluginSet()
    balance: DeschedulerPluginSet = DeschedulerPluginSet()
    # The evictor is always on, and no plugin sorts, but policies still list these points.
    filter: DeschedulerPluginSet = DeschedulerPluginSet()
    pre_eviction_filter: DeschedulerPluginSet = DeschedulerPluginSet()
    preevictionfilter: DeschedulerPluginSet = DeschedulerPluginSet()
    evict: DeschedulerPluginSet = DeschedulerPluginSet()
    presort: DeschedulerPluginSet = DeschedulerPluginSet()
    sort: DeschedulerPluginSet = DeschedulerPluginSet()


class DeschedulerProfile(ConfigStruct, frozen=True):
    name: str = ""
    plugin_config: tuple[PluginConfig, ...] = ()
    plugins: DeschedulerPlugins = DeschedulerPlugins()


class PolicySpec(ConfigStruct, frozen=True):
    """A DeschedulerPolicy's fields, as written."""

    profiles: tuple[DeschedulerProfile, ...] = ()
    node_selector: str = ""
    max_no_of_pods_to_evict_per_node: Count | None = None
    max_no_of_pods_to_evict_per_namespace: Count | None = None
    max_no_of_pods_to_evict_total: Count | None = None
    grace_period_seconds: Count | None = None
    eviction_failure_event_notification: bool = False
    # metrics.k8s.io is read whatever these say.
    metrics_collector: dict[str, Any] = {}
    metrics_providers: tuple[dict[str, Any], ...] = ()


class EnabledStrategy(NamedTuple):
    profile: str
    strategy: Strategy
    evictor: DefaultEvictor


@dataclass(frozen=True)
class Policy:
    """A validated DeschedulerPolicy."""

    document: dict[str, Any]
    """Plain JSON that `policy_from` reads as an equal policy. It holds nothing secret."""
    enabled: tuple[EnabledStrategy, ...]
    """In the order they run: every profile's `deschedule`, then every profile's `balance`."""
    node_selector: Selector
    limits: PolicyLimits
    grace_period_seconds: int | None

    @property
    def strategies(self) -> list[str]:
        return distinct(each.strategy.name for each in self.enabled)

    def find(self, profile: str, strategy: str) -> EnabledStrategy:
        return next(s for s in self.enabled if (s.profile, s.strategy.name) == (profile, strategy))

    @property
    def metrics_strategies(self) -> set[tuple[str, str]]:
        """The profile and name of each strategy that uses metrics.k8s.io."""
        return {(s.profile, s.strategy.name) for s in self.enabled if s.strategy.uses_metrics}


def read_policy(path: str | Path) -> Policy:
    """Read a policy from a file that holds it alone, in a ConfigMap or among other manifests."""
    return _only_policy(read_documents(path), str(path))


def parse_policy(data: bytes, file: str = "policy") -> Policy:
    return _only_policy(parse_documents(data, file), file)


def _only_policy(documents: list[Any], file: str) -> Policy:
    found = [pair for document in documents for pair in find_configs(document, KIND, file)]
    if not found and _has_helm_values(documents):
        # The chart's defaults fill in whatever the values leave out.
        problem = "has Helm values, not a whole policy: give the output of `helm get manifest`"
        raise InputError(f"{problem} or `helm template`", file=file)
    place, document = only_config(found, KIND, "policies", file)
    with located(file=file, obj=place):
        return policy_from(document)


def _has_helm_values(data: Any) -> bool:
    """Searches at any depth and in text: Flux, Argo CD, k3s and umbrella charts wrap values."""
    if isinstance(data, dict):
        return _HELM_VALUES_KEY in data or _has_helm_values(list(data.values()))
    if isinstance(data, list):
        return any(map(_has_helm_values, data))
    return isinstance(data, str) and f"{_HELM_VALUES_KEY}:" in data


def policy_from(document: dict[str, Any]) -> Policy:
    """Validates a parsed document. Raises InputError naming the field."""
    if (version := document.get("apiVersion")) != API_VERSION:
        hint = ": the descheduler dropped it in v0.31" if version == "descheduler/v1alpha1" else ""
        raise InputError(f"expected {API_VERSION}, not {version!r}{hint}", field="apiVersion")
    fields = {k: v for k, v in document.items() if k not in ("apiVersion", "kind", "metadata")}
    spec = convert(fields, PolicySpec)
    with located(field="nodeSelector"):
        node_selector = parse_selector(spec.node_selector)
    enabled: list[EnabledStrategy] = []
    profiles: list[DeschedulerProfile] = []
    for index, profile in enumerate(spec.profiles):
        with located(field=f"profiles[{index}]"):
            name = _unused_name(profile.name, {earlier.name for earlier in profiles})
            plugins = _configured(profile)
            enabled += _enabled_strategies(name, profile.plugins, plugins)
        configs = [PluginConfig(key, msgspec.to_builtins(args)) for key, args in plugins.items()]
        profiles.append(DeschedulerProfile(name, tuple(configs), profile.plugins))
    if not enabled:
        raise InputError("no strategy is enabled under deschedule or balance", field="profiles")
    # A provider's address can hold a password.
    kept = replace(spec, profiles=tuple(profiles), metrics_collector={}, metrics_providers=())
    return Policy(
        {"apiVersion": API_VERSION, "kind": KIND, **msgspec.json.decode(msgspec.json.encode(kept))},
        tuple(sorted(enabled, key=lambda each: each.strategy.point == "balance")),
        node_selector,
        PolicyLimits(
            spec.max_no_of_pods_to_evict_per_node,
            spec.max_no_of_pods_to_evict_per_namespace,
            spec.max_no_of_pods_to_evict_total,
        ),
        spec.grace_period_seconds,
    )


def _unused_name(name: str, used: set[str]) -> str:
    """The descheduler lets profiles share a name, but a plan must tell them apart."""
    free, number = name, 1
    while free in used:
        number += 1
        free = f"{name} ({number})"
    return free


def _configured(profile: DeschedulerProfile) -> dict[str, _Plugin]:
    plugins: dict[str, _Plugin] = {}
    for index, config in enumerate(profile.plugin_config):
        with located(field=f"pluginConfig[{index}].name"):
            _refuse_unknown(config.name)
            if config.name in plugins:
                raise InputError(f"{config.name} is configured twice: give each its own profile")
        with located(field=f"pluginConfig[{index}].args"):
            plugins[config.name] = _plugin(config.name, config.args)
    return plugins


def _plugin(name: str, args: dict[str, Any]) -> _Plugin:
    plugin = convert(
        {k: v for k, v in args.items() if k not in ("apiVersion", "kind")}, _PLUGINS[name]
    )
    plugin.check()
    return plugin


def _enabled_strategies(
    profile: str, points: DeschedulerPlugins, configured: dict[str, _Plugin]
) -> Iterator[EnabledStrategy]:
    evictor = configured.get(_EVICTOR, DefaultEvictor())
    assert isinstance(evictor, DefaultEvictor)
    for point in msgspec.structs.fields(points):
        chosen: DeschedulerPluginSet = getattr(points, point.name)
        for index, name in enumerate(chosen.enabled):
            with located(field=f"plugins.{point.encode_name}.enabled[{index}]"):
                _refuse_unknown(name)
                _refuse_misplaced(name, point.encode_name, chosen)
                plugin = configured.get(name) or _unconfigured(name)
            if isinstance(plugin, Strategy) and name not in chosen.enabled[:index]:
                yield EnabledStrategy(profile, plugin, evictor)


def _unconfigured(name: str) -> _Plugin:
    try:
        return _plugin(name, {})
    except InputError as error:
        raise InputError(f"{name} needs an entry in pluginConfig ({error})") from None


def _refuse_unknown(name: str) -> None:
    if name not in _PLUGINS:
        hint = did_you_mean(name, list(_PLUGINS)) or f"; the plugins are {', '.join(_PLUGINS)}"
        raise InputError(f"{name!r} is not a known plugin{hint}")


def _refuse_misplaced(name: str, point: str, chosen: DeschedulerPluginSet) -> None:
    points = _EVICTOR_POINTS if name == _EVICTOR else (STRATEGIES[name].point,)
    if point not in points:
        raise InputError(f"{name} belongs under {points[0]}, not {point}")
    if name in chosen.disabled:
        raise InputError(f"{name} is both enabled and disabled")
