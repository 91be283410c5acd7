"""Built-in descheduler policies that need no tuning."""

from typing import Any, NamedTuple

from scheduler_core.rebalance.policy import API_VERSION, KIND, Policy, policy_from
from scheduler_core.rebalance.strategies import STRATEGIES


class Preset(NamedTuple):
    title: str
    description: str
    document: dict[str, Any]


def _profile(name: str, **plugins: dict[str, Any]) -> dict[str, Any]:
    points: dict[str, dict[str, list[str]]] = {}
    for plugin in plugins:
        if plugin in STRATEGIES:
            points.setdefault(STRATEGIES[plugin].point, {"enabled": []})["enabled"].append(plugin)
    configs = [{"name": plugin, "args": args} for plugin, args in plugins.items()]
    return {"name": name, "pluginConfig": configs, "plugins": points}


def _policy(*profiles: dict[str, Any]) -> dict[str, Any]:
    return {"apiVersion": API_VERSION, "kind": KIND, "profiles": list(profiles)}


def _even(resource: str) -> dict[str, Any]:
    """One profile per resource, since a node is underused only if it is low in all listed ones.

    Any node up to the mean is a destination: one hot node among many barely raises the mean.
    """
    return _profile(
        resource,
        DefaultEvictor={"nodeFit": True},
        LowNodeUtilization={
            "useDeviationThresholds": True,
            "thresholds": {resource: 0},
            "targetThresholds": {resource: 10},
        },
    )


def _pack(percent: int) -> dict[str, Any]:
    """The preset uses several thresholds, as one does nothing if every node is under it."""
    return _profile(
        f"up to {percent}%",
        DefaultEvictor={"nodeFit": True},
        HighNodeUtilization={"thresholds": {"cpu": percent, "memory": percent}},
    )


PRESETS = {
    "even-load": Preset(
        "Even out load",
        "Moves pods off nodes whose CPU or memory requests are over 10 points above the average.",
        _policy(_even("cpu"), _even("memory")),
    ),
    "pack": Preset(
        "Pack to free nodes",
        "Moves pods from nodes that are at most half full to fuller ones, if the scheduler packs.",
        _policy(_pack(50), _pack(30), _pack(15)),
    ),
    "repair-spread": Preset(
        "Repair spread",
        "Moves pods that break their spread or anti-affinity rules, or share a node needlessly.",
        _policy(
            _profile(
                "spread",
                RemovePodsViolatingInterPodAntiAffinity={},
                RemovePodsViolatingTopologySpreadConstraint={
                    "constraints": ["DoNotSchedule", "ScheduleAnyway"]
                },
                RemoveDuplicates={},
            )
        ),
    ),
}


def is_preset(policy: Policy) -> bool:
    return any(policy == policy_from(preset.document) for preset in PRESETS.values())
