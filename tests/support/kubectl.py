"""Carrying out a fix's printed commands on manifests. Nothing of the search is used here."""

import copy
import json
import re
import shlex
from typing import NamedTuple

KINDS = {
    kind.lower(): kind
    for kind in (
        *("Pod", "Node", "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob"),
        *("ReplicationController", "PersistentVolumeClaim", "ResourceClaim"),
    )
}
MERGE_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "ports": "containerPort",
    "schedulingGates": "name",
    "topologySpreadConstraints": "topologyKey",
}


class Call(NamedTuple):
    verb: str
    kind: str
    name: str
    patch: object
    recreates: bool


def parse(command):
    """Of a chain, the call that says what the change is. The others only guard it."""
    chain = [shlex.split(part) for part in command.split(" && ")]
    words = next((each for each in chain if each[1] != "wait"), chain[0])
    words = chain[-1] if "--dry-run=server" in words else words
    kubectl, verb, target, *_ = words
    assert kubectl == "kubectl"
    if target == "pods":
        target = "pod/" + re.fullmatch(".*metadata.name=(.*),status.phase=Pending", words[-1])[1]
    kind, name = target.split("/", 1)
    patch = json.loads(words[words.index("-p") + 1]) if "-p" in words else None
    recreates = "|" in words
    if recreates and kind == "job":  # The rest of the patch is about the copy.
        patch = {"spec": {"template": {"spec": patch["spec"]["template"]["spec"]}}}
    return Call(verb, KINDS[kind], name, patch, recreates)


def patched(manifest, patch):
    """A list is a JSON patch, and a map a strategic merge patch."""
    if not isinstance(patch, list):
        return merged(manifest, patch or {})
    result = copy.deepcopy(manifest)
    for operation in patch:
        *path, field = operation["path"].split("/")[1:]
        parent = result
        for name in path:
            parent = parent[int(name) if isinstance(parent, list) else name]
        at = int(field) if isinstance(parent, list) else field
        if operation["op"] == "test":
            assert parent[at] == operation["value"]
        elif operation["op"] == "replace":
            parent[at] = operation["value"]
        else:
            del parent[at]
    return result


def merged(original, patch):
    result = dict(original or {})
    for name, value in patch.items():
        if value is None:
            result.pop(name, None)
        elif isinstance(value, dict):
            result[name] = merged(result.get(name), value)
        elif name in MERGE_KEYS:
            result[name] = _merged_list(result.get(name, []), value, MERGE_KEYS[name])
        else:
            result[name] = value
    return result


def _merged_list(original, patch, key):
    if {"$patch": "replace"} in patch:
        return [item for item in patch if "$patch" not in item]
    result = list(original)
    for item in patch:
        at = next((i for i, old in enumerate(result) if old[key] == item[key]), None)
        if at is None:
            result.append(item)
        else:
            result[at] = merged(result[at], item)
    return result
