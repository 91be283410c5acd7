"""A canonical text for a pod template: the same for a manifest and for what the server makes of it.

Only what is known to make no difference is left out. Go tells `false`, `0` and `{}` from an absent
field wherever the field is a pointer, so any that is not listed here counts.
"""

from collections.abc import Callable
from functools import lru_cache

import msgspec
from msgspec import Raw

from scheduler_core.model.quantity import parse_quantity

Fields = dict[str, bytes]

# By the name under which a struct stands: its fields' defaults, and their zeros where Go omits or
# replaces those.
_DEFAULTS = {
    "spec": """dnsPolicy="ClusterFirst" restartPolicy="Always" schedulerName="default-scheduler"
        terminationGracePeriodSeconds=30 securityContext={} hostNetwork=false hostPID=false
        hostIPC=false volumeMode="Filesystem" """,
    "volumeClaimTemplate": "metadata={}",
    "containers initContainers": """resources={} stdin=false stdinOnce=false tty=false
        terminationMessagePath="/dev/termination-log" terminationMessagePolicy="File" """,
    "ports": 'protocol="TCP" hostPort=0',
    "livenessProbe readinessProbe startupProbe": """initialDelaySeconds=0 timeoutSeconds=0
        timeoutSeconds=1 periodSeconds=0 periodSeconds=10 successThreshold=0 successThreshold=1
        failureThreshold=0 failureThreshold=3""",
    "httpGet": 'path="/" scheme="HTTP"',
    "sleep": "seconds=0",
    "fieldRef": 'apiVersion="v1"',
    "resourceFieldRef": "divisor=0",
    "fileKeyRef": "optional=false",
    "preferredDuringSchedulingIgnoredDuringExecution": "preference={}",
    "configMap secret downwardAPI projected": "defaultMode=420",
    "serviceAccountToken": "expirationSeconds=3600",
    """volumeMounts persistentVolumeClaim nfs cephfs glusterfs cinder fc flexVolume azureFile
        portworxVolume quobyte storageos""": "readOnly=false",
    "awsElasticBlockStore gcePersistentDisk": "readOnly=false partition=0",
    "azureDisk": 'readOnly=false cachingMode="ReadWrite" kind="Shared" fsType="ext4"',
    "iscsi": """readOnly=false iscsiInterface="default" lun=0 chapAuthDiscovery=false
        chapAuthSession=false""",
    "rbd": 'readOnly=false pool="rbd" user="admin" keyring="/etc/ceph/keyring"',
    "scaleIO": 'readOnly=false sslEnabled=false storageMode="ThinProvisioned" fsType="xfs"',
}
# The fields in which "" is not the same as absent.
_STRING_POINTERS = {
    "spec": "storageClassName volumeAttributesClassName runtimeClassName hostnameOverride",
    "csi azureDisk": "fsType",
    "options": "value",
    "dataSource dataSourceRef": "apiGroup namespace",
    "windowsOptions": "gmsaCredentialSpec gmsaCredentialSpecName runAsUserName",
}
_STRING_MAPS = frozenset(
    ("labels", "annotations", "nodeSelector", "matchLabels", "volumeAttributes", "options")
)
_RESOURCE_LISTS = frozenset(("requests", "limits", "overhead"))
_QUANTITIES = frozenset(("sizeLimit", "divisor"))


def _pairs(table: dict[str, str]) -> list[tuple[str, str]]:
    return [(a, b) for names, words in table.items() for a in names.split() for b in words.split()]


_AS_IF_ABSENT = frozenset(
    (holder, entry.partition("=")[0], entry.partition("=")[2].encode())
    for holder, entry in _pairs(_DEFAULTS)
)
_KEEPS_EMPTY = frozenset(_pairs(_STRING_POINTERS))

_MAX_DEPTH = 16
_MAX_CACHED_BYTES = 8192

_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_items = msgspec.json.Decoder(list[Raw]).decode
_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder(order="sorted").encode


def canonical_spec(json: bytes, notation: bool) -> bytes:
    """With `notation`, `1Ki` differs from `1024`. Raises ValueError or msgspec.DecodeError."""
    return _canonical("template", "spec", json, notation, 0)


def _canonical(holder: str, name: str, json: bytes, notation: bool, depth: int) -> bytes:
    """The text for the field `name` of the struct `holder`. Empty if it may as well be absent."""
    if depth > _MAX_DEPTH:
        raise ValueError("no pod template is nested so deeply")
    inner = _cached if len(json) <= _MAX_CACHED_BYTES else _canonical
    depth += 1
    if json.startswith(b"["):
        # An item is never left out: an empty argument is an argument.
        items = [inner("", name, bytes(item), notation, depth) for item in _items(json)]
        return b"[%b]" % b",".join(items) if items else b""
    if not json.startswith(b"{"):
        text = _scalar(holder, name, json, notation)
    elif name in _STRING_MAPS and holder:
        text = _encode(entries) if (entries := _decode(json)) else b""
    else:
        fields = {
            key: part
            for key, value in _fields(json).items()
            if (part := inner(name, key, bytes(value), notation, depth))
        }
        if complete := _COMPLETIONS.get(name):
            complete(fields)
        if not fields and name in _RESOURCE_LISTS:
            return b""
        text = _encode(dict(zip(fields, map(Raw, fields.values()), strict=True)))
    return b"" if (holder, name, text) in _AS_IF_ABSENT else text


# The revisions of a workload are listed together, and have nearly all of their parts in common.
_cached = lru_cache(maxsize=2048)(_canonical)


def _scalar(holder: str, name: str, json: bytes, notation: bool) -> bytes:
    value = _decode(json)
    if holder in _RESOURCE_LISTS or (name in _QUANTITIES and value is not None):
        quantity = parse_quantity(str(value or 0))
        # The server writes a binary suffix back only if the amount is a whole number of Ki.
        binary = quantity.text.endswith("i") and quantity.milli and not quantity.milli % 1_024_000
        return b"%d%b" % (quantity.milli, b"i" if notation and binary else b"")
    if value is None or (value == "" and (holder, name) not in _KEEPS_EMPTY):
        return b""
    return _encode(int(value) if isinstance(value, float) and value.is_integer() else value)


def _pull_policy(image: bytes) -> bytes:
    name, _, digest = image.strip(b'"').partition(b"@")
    tag = name.rpartition(b"/")[2].partition(b":")[2]
    latest = tag == b"latest" or (name and not tag and not digest)
    return b'"Always"' if latest else b'"IfNotPresent"'


def _complete_container(fields: Fields) -> None:
    if "imagePullPolicy" not in fields:
        fields["imagePullPolicy"] = _pull_policy(fields.get("image", b""))


def _complete_image_volume(fields: Fields) -> None:
    fields.setdefault("pullPolicy", _pull_policy(fields.get("reference", b"")))


def _complete_volume(fields: Fields) -> None:
    if fields.keys() <= {"name"}:
        fields["emptyDir"] = b"{}"


def _complete_spec(fields: Fields) -> None:
    if alias := fields.pop("serviceAccount", None):
        fields.setdefault("serviceAccountName", alias)


_COMPLETIONS: dict[str, Callable[[Fields], None]] = {
    "containers": _complete_container,
    "initContainers": _complete_container,
    "image": _complete_image_volume,
    "volumes": _complete_volume,
    "spec": _complete_spec,
}
