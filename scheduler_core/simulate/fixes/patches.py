"""The difference between two pod specs as a strategic merge patch, and kubectl commands."""

import json
import shlex
from collections.abc import Sequence
from typing import Any

import msgspec

from scheduler_core.model.pod import PodSpec
from scheduler_core.simulate.fixes.edit import Command

Patch = dict[str, Any]

# A strategic merge joins these lists item by item. Any other list it replaces whole.
_MERGE_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "ports": "containerPort",
    "schedulingGates": "name",
    "topologySpreadConstraints": "topologyKey",
}
# Left empty, these would mean something else than when they are absent.
_REMOVED_WHOLE = ("requiredDuringSchedulingIgnoredDuringExecution", "labelSelector")


def spec_patch(before: PodSpec, after: PodSpec) -> Patch:
    return _difference(*(msgspec.to_builtins(spec, enc_hook=str) for spec in (before, after)))


def under(path: str, patch: Patch) -> Patch:
    for name in reversed(path.split(".")):
        patch = {name: patch}
    return patch


def patching(target: str, namespace: str, patch: object, *flags: str) -> Command:
    body = json.dumps(patch, separators=(",", ":"))
    return (("patch", target, "-n", namespace, *flags, "-p", body),)


def recreating(target: str, namespace: str, patch: object, *flags: str) -> Command:
    """For fields that are immutable. The object is read whole, so nothing that we drop is lost."""
    read: Command = (("get", target, "-n", namespace, "-o", "json"),)
    if patch:
        read = patching(target, namespace, patch, *flags, "--dry-run=client", "-o", "json")
    return (*read, ("replace", "--force", "-f", "-"))


def in_shell(command: Command, flags: Sequence[str]) -> str:
    return " | ".join(shlex.join(["kubectl", *flags, *arguments]) for arguments in command)


def _difference(before: Patch, after: Patch) -> Patch:
    patch: Patch = {}
    for name in before | after:
        old, new = before.get(name), after.get(name)
        if old == new:
            continue
        if isinstance(old, dict) and (new is not None or name not in _REMOVED_WHOLE):
            patch[name] = _difference(old, new or {})
        elif name in _MERGE_KEYS and isinstance(new, tuple) and old:
            patch[name] = _merged(old, new, _MERGE_KEYS[name])
        else:
            patch[name] = new
    return patch


def _merged(before: Sequence[Patch], after: Sequence[Patch], key: str) -> list[Patch]:
    keys = [item.get(key) for item in before]
    if keys == [item.get(key) for item in after]:
        changed = [(old, new) for old, new in zip(before, after, strict=True) if old != new]
        if all(keys.count(old.get(key)) == 1 for old, _ in changed):
            return [{key: old.get(key), **_difference(old, new)} for old, new in changed]
    return [*after, {"$patch": "replace"}]
