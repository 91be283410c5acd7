"""Rules for support bundles and must-gathers: which files hold objects, and of what kind.

Such a folder mixes dumps with logs and other files, and older bundles leave out each object's kind.
"""

import re
from collections import defaultdict
from itertools import product
from typing import Any

from scheduler_core.model.errors import InputError
from scheduler_core.model.kinds import AUTOSCALERS_ONLY, KINDS, WATCHED, model_of
from scheduler_core.versions.releases import served_version

HEAD_BYTES = 2**16

_WHOLE_KINDS = [name for name, model in KINDS.items() if model_of(model.api_version, name)]
_PACKED = r"(?:\.(?:gz|xz|bz2))?"
_IGNORED_NAME = re.compile(
    rf"^\.|~$|^logs\.txt$|\.(?:bak|md|orig|rej|swp)$|\.log(?:[.-][-0-9T.]+)?{_PACKED}$", re.I
)
_DATA_NAME = re.compile(rf"\.(?:json|jsonl|ndjson|yaml|yml){_PACKED}$", re.I)
_TELLING_KEY = re.compile(rb"""\b(?:apiVersion|kind|metadata|gitVersion|nodes|pods)["']?\s*:""")
_DOCUMENT_START = re.compile(
    rb"(?:\xef\xbb\xbf|\s|#.*|---)*+(?:[\[{]|(?:- )?(?:apiVersion|kind|items|metadata):)"
)
_DUMP_MARK = re.compile(
    rb"""\bkind["']?\s*:\s*["']?(?:(?:%s)(?:List)?|List)\b""" % "|".join(_WHOLE_KINDS).encode()
    + rb"""|\bapiVersion"?\s*:\s*"?[\w./]+"?,?\s*"?items"?\s*:"""
    + rb"""|"(?:resourceVersion|creationTimestamp)"\s*:"""
)

_STATED_TYPE = re.compile(rb'^([-\t ]*+)"?(apiVersion|kind)"?: *+"?([\w./-]+)', re.MULTILINE)
# Many programs have node pools, so a file's name does not show that they are Karpenter's.
_KIND_BY_COLLECTION = {m.plural: m.__name__ for m in WATCHED if m not in AUTOSCALERS_ONLY} | {
    "pvs": "PersistentVolume",
    "pvcs": "PersistentVolumeClaim",
    "resourcequota": "ResourceQuota",
}
_KIND_BY_FIELD = (
    ("spec", "containers", "Pod"),
    ("status", "allocatable", "Node"),
    ("status", "nodeInfo", "Node"),
)


def is_ignored(file_name: str) -> bool:
    """Logs can quote whole objects, and an editor's backup would bring back deleted ones."""
    return bool(_IGNORED_NAME.search(file_name))


def may_hold_objects(name: str, head: bytes) -> bool:
    """Whether a file is worth parsing, going by its name and its first HEAD_BYTES."""
    return bool(
        (_DATA_NAME.search(name) or _DOCUMENT_START.match(head)) and _TELLING_KEY.search(head)
    )


def is_plainly_a_dump(text: bytes) -> bool:
    """Whether a file that does not parse should have held objects."""
    return bool(_DUMP_MARK.search(text, 0, HEAD_BYTES))


def holds_only_unused_kinds(text: bytes) -> bool:
    """For a file that does not parse. The outermost kinds, lists aside, are its objects'."""
    stated: dict[tuple[int, bytes], set[str]] = defaultdict(set)
    for indent, key, value in _STATED_TYPE.findall(text):
        stated[len(indent), key].add(value.decode())
    pairs: list[tuple[str, str]] = []
    for depth in sorted(depth for depth, key in stated if key == b"kind"):
        kinds = {kind.removesuffix("List") for kind in stated[depth, b"kind"]}
        pairs += product(stated[depth, b"apiVersion"] or {""}, kinds - {""})
        if "" not in kinds:
            break
    try:
        return bool(pairs) and not any(model_of(api_version, kind) for api_version, kind in pairs)
    except InputError:
        return False


def kind_of_collection(name: str) -> str:
    """The kind that `pods`, `pvcs`, `storageClasses` or `storage-classes` holds, if any."""
    return _KIND_BY_COLLECTION.get(name.replace("-", "").lower(), "")


def kind_of_file(name: str) -> str:
    """Old support bundles hold arrays with no kinds, in `nodes.json` or `pods/NAMESPACE.json`."""
    *folders, file = re.split(r"[/\\]", name)
    folder = folders[-1] if folders else ""
    if "custom-resources" in folders:
        return ""
    by_folder, by_name = kind_of_collection(folder), kind_of_collection(file.partition(".")[0])
    # In a support bundle, `pods/jobs.json` has the pods of a namespace called jobs.
    if folders[-2:-1] == ["cluster-resources"]:
        return by_folder
    return by_name or by_folder


def kind_by_shape(data: dict[str, Any]) -> str:
    for part, field, kind in _KIND_BY_FIELD:
        if isinstance(data.get(part), dict) and field in data[part]:
            return kind
    if "timestamp" in data and "window" in data:
        return "PodMetrics" if "containers" in data else "NodeMetrics" * ("usage" in data)
    return ""


def server_version_in(data: dict[str, Any]) -> str:
    """From a support bundle, `kubectl version`, or OpenShift's ClusterVersion."""
    for key in ("info", "serverVersion"):
        if isinstance(data.get(key), dict) and isinstance(data[key].get("gitVersion"), str):
            fields = "gitVersion", "emulationMajor", "emulationMinor"
            return served_version(*(str(data[key].get(field, "")) for field in fields))
    status = data.get("status")
    desired = status.get("desired") if isinstance(status, dict) else None
    if data.get("kind") == "ClusterVersion" and isinstance(desired, dict):
        release = str(desired.get("version"))
        # Since 4.3, which is Kubernetes 1.16, the two have advanced in step.
        if (minor := re.match(r"4\.([0-9]{1,2})\.", release)) and int(minor[1]) >= 3:
            return f"v1.{int(minor[1]) + 13} (OpenShift {release})"
    return ""
