"""The rights that live mode and evicting need, and which of them a connection lacks."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import msgspec

from scheduler_core.cluster.client import parse
from scheduler_core.cluster.connection import Connection
from scheduler_core.cluster.lease import DEFAULT_NAMESPACE
from scheduler_core.cluster.lock import LOCK_NAME
from scheduler_core.model.kinds import KINDS

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_TIMEOUT_SECONDS = 10
_THREADS = 8
_WRITING = {
    ("", "pods/binding"): ("create",),
    ("", "pods"): ("get", "delete"),
    ("", "pods/status"): ("patch",),
    ("events.k8s.io", "events"): ("create", "patch"),
    ("", "persistentvolumeclaims"): ("get", "patch"),
    ("", "persistentvolumes"): ("get", "patch"),
    ("", "nodes"): ("get",),
    ("resource.k8s.io", "resourceclaims"): ("get", "update"),
    ("resource.k8s.io", "resourceclaims/status"): ("update",),
}


class Right(NamedTuple):
    verb: str
    group: str
    resource: str
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        plural, slash, subresource = self.resource.partition("/")
        words = [self.verb, ".".join(filter(None, (plural, self.group))) + slash + subresource]
        words += [f"named {self.name}"] * bool(self.name)
        words += [f"in {self.namespace}"] * bool(self.namespace)
        return " ".join(words)


_EVICTING = (
    Right("create", "", "pods/eviction"),
    Right("get", "", "pods"),
    Right("create", "events.k8s.io", "events"),
)


def needed_rights(lease_namespace: str, lease_name: str, *, elect: bool = True) -> list[Right]:
    return [
        *(Right(verb, *target) for target, verbs in _WRITING.items() for verb in verbs),
        *_lease_rights(lease_namespace, lease_name, write=elect),
        *(
            Right(verb, model.api_version.rpartition("/")[0], model.plural)
            for model in KINDS.values()
            if not model.add_on
            for verb in ("list", "watch")
        ),
    ]


def missing_rights(
    connection: Connection, lease_namespace: str, lease_name: str, *, elect: bool = True
) -> list[str]:
    """Phrases such as "create pods/binding". Raises ClusterError."""
    needed = needed_rights(lease_namespace, lease_name, elect=elect)
    return [str(right) for right in _lacking(connection, needed)]


def needed_eviction_rights(lease_namespace: str = DEFAULT_NAMESPACE) -> list[Right]:
    seeing = (Right(verb, "", kind) for kind in ("pods", "nodes") for verb in ("list", "watch"))
    return [*_EVICTING, *_lease_rights(lease_namespace, LOCK_NAME, write=True), *seeing]


def missing_eviction_rights(
    connection: Connection,
    lease_namespace: str = DEFAULT_NAMESPACE,
    namespaces: Collection[str] = (),
) -> list[str]:
    """As `missing_rights`. Given `namespaces`, the right to evict in just those is enough."""
    missing = []
    for right in _lacking(connection, needed_eviction_rights(lease_namespace)):
        local = [right._replace(namespace=n) for n in sorted(namespaces) if right in _EVICTING]
        lacking = _lacking(connection, local)
        missing += [right] if lacking == local else lacking
    return [str(right) for right in missing]


def _lease_rights(namespace: str, name: str, *, write: bool) -> list[Right]:
    lease = partial(Right, group="coordination.k8s.io", resource="leases", namespace=namespace)
    writing = [lease("update", name=name), lease("create")] if write else []
    return [lease("get", name=name), *writing]


def _lacking(connection: Connection, rights: list[Right]) -> list[Right]:
    with ThreadPoolExecutor(_THREADS) as pool:
        granted = pool.map(partial(_is_granted, connection), rights)
        return [right for right, has in zip(rights, granted, strict=True) if not has]


def _is_granted(connection: Connection, right: Right) -> bool:
    plural, _, subresource = right.resource.partition("/")
    attributes = right._asdict() | {"resource": plural, "subresource": subresource}
    review = msgspec.json.encode({"spec": {"resourceAttributes": attributes}})
    answer = connection.request("POST", _REVIEWS, body=review, timeout_seconds=_TIMEOUT_SECONDS)
    return bool(parse(answer).get("status", {}).get("allowed"))
