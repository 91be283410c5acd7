"""Builds strategic merge patches between pod specs, and the kubectl commands that apply them."""

import json
import shlex
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import msgspec

from scheduler_core.analysis.fixes.edit import THEN, KubectlCommand
from scheduler_core.model.pod import Pod, PodSpec

Patch = dict[str, Any]

# A strategic merge joins these lists item by item. Any other list it replaces whole.
_MERGE_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "ports": "containerPort",
    "schedulingGates": "name",
    "topologySpreadConstraints": "topologyKey",
}
# These name the old Job, and the API server would refuse them on a new one.
_JOB_LABELS = (
    "controller-uid",
    "batch.kubernetes.io/controller-uid",
    "job-name",
    "batch.kubernetes.io/job-name",
)
# An indexed Job's name must leave room for an index within 63 characters.
_COPY_STEM_LENGTH = 50
# Left empty, these would mean something else than when they are absent.
_REMOVED_WHOLE = ("requiredDuringSchedulingIgnoredDuringExecution", "labelSelector")


def spec_patch(before: PodSpec, after: PodSpec) -> Patch:
    return _difference(*(msgspec.to_builtins(spec, enc_hook=str) for spec in (before, after)))


def under(path: str, patch: Patch) -> Patch:
    for name in reversed(path.split(".")):
        patch = {name: patch}
    return patch


def patching(target: str, namespace: str, patch: object, *flags: str) -> KubectlCommand:
    body, scope = json.dumps(patch, separators=(",", ":")), ("-n", namespace) if namespace else ()
    return (("patch", target, *scope, *flags, "-p", body),)


def recreating(
    target: str, namespace: str, patch: Patch | list[Patch], *flags: str
) -> KubectlCommand:
    """For fields that are immutable. The object is read whole, so nothing that we drop is lost.

    It is deleted only once the API server has said that it would take the new one.
    """
    name = _copy_of(target).partition("/")[2]
    trial: Patch | list[Patch]
    if isinstance(patch, list):
        trial = [*patch, {"op": "replace", "path": "/metadata/name", "value": name}]
    else:
        trial = patch | {"metadata": patch.get("metadata", {}) | {"name": name}}
    return (
        *_reading(target, namespace, trial, *flags),
        ("create", "--dry-run=server", "-f", "-"),
        THEN,
        *_reading(target, namespace, patch, *flags),
        ("replace", "--force", "-f", "-"),
    )


def recreating_job(target: str, namespace: str, patch: Patch) -> KubectlCommand:
    """Goes through a suspended copy, so that the Job survives if any step is refused."""
    copy = _copy_of(target)

    def creating(source: str, made: str, spec: Patch, suspend: bool) -> KubectlCommand:
        labels = {"labels": dict.fromkeys(_JOB_LABELS)}
        template = {"metadata": labels} | ({"spec": spec} if spec else {})
        whole = {
            "metadata": labels | {"name": made.partition("/")[2]},
            "spec": {
                "suspend": suspend,
                "selector": None,
                "manualSelector": None,
                "template": template,
            },
        }
        return *_reading(source, namespace, whole), ("create", "-f", "-"), THEN

    return (
        *creating(target, copy, patch, suspend=True),
        ("delete", target, "-n", namespace),
        THEN,
        *creating(copy, target, {}, suspend=False),
        ("delete", copy, "-n", namespace),
    )


def while_pending(target: str, namespace: str, command: KubectlCommand) -> KubectlCommand:
    """Guards a command, since it may be run much later, when the object is in use."""
    condition = "--for=jsonpath={.status.phase}=Pending"
    return ("wait", target, "-n", namespace, condition, "--timeout=0"), THEN, *command


def deleting_pending(pod: Pod) -> KubectlCommand:
    # By the time that it is run, a pod of this name may be serving.
    only = f"--field-selector=metadata.name={pod.name},status.phase=Pending"
    return (("delete", "pods", "-n", pod.namespace, only),)


def in_shell(command: KubectlCommand, flags: Sequence[str]) -> str:
    return " && ".join(
        " | ".join(shlex.join(["kubectl", *flags, *arguments]) for arguments in pipeline)
        for between, pipeline in groupby(command, key=THEN.__eq__)
        if not between
    )


def _reading(target: str, namespace: str, patch: object, *flags: str) -> KubectlCommand:
    if not patch:
        return (("get", target, "-n", namespace, "-o", "json"),)
    return patching(target, namespace, patch, *flags, "--dry-run=client", "-o", "json")


def _copy_of(target: str) -> str:
    kind, _, name = target.partition("/")
    return f"{kind}/{name[:_COPY_STEM_LENGTH].rstrip('.-')}-copy"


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
