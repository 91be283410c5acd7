"""The rights that live mode needs, and which of them a connection lacks."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import msgspec

from scheduler_core.cluster.client import parse
from scheduler_core.cluster.connection import Connection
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


def needed_rights(lease_namespace: str, lease_name: str, *, elect: bool = True) -> list[Right]:
    lease = partial(
        Right, group="coordination.k8s.io", resource="leases", namespace=lease_namespace
    )
    return [
        *(Right(verb, *target) for target, verbs in _WRITING.items() for verb in verbs),
        lease("get", name=lease_name),
        *([lease("update", name=lease_name), lease("create")] if elect else ()),
        *(
            Right(verb, model.api_version.rpartition("/")[0], model.plural)
            for model in KINDS.values()
            for verb in ("list", "watch")
        ),
    ]


def missing_rights(
    connection: Connection, lease_namespace: str, lease_name: str, *, elect: bool = True
) -> list[str]:
    """Phrases such as "create pods/binding". Raises ClusterError."""
    needed = needed_rights(lease_namespace, lease_name, elect=elect)
    with ThreadPoolExecutor(_THREADS) as pool:
        granted = pool.map(partial(_is_granted, connection), needed)
        return [str(right) for right, has in zip(needed, granted, strict=True) if not has]


def _is_granted(connection: Connection, right: Right) -> bool:
    plural, _, subresource = right.resource.partition("/")
    attributes = right._asdict() | {"resource": plural, "subresource": subresource}
    review = msgspec.json.encode({"spec": {"resourceAttributes": attributes}})
    answer = connection.request("POST", _REVIEWS, body=review, timeout_seconds=_TIMEOUT_SECONDS)
    return bool(parse(answer).get("status", {}).get("allowed"))
