"""A small JSON client for the test control plane, safe to call from several threads."""

import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import urllib3

Object = dict[str, Any]

# kind: (plural, namespaced), in an order in which the objects can be created
KINDS = {
    "ElasticQuota": ("elasticquotas", True),
    "NodePool": ("nodepools", False),
    "NodeClaim": ("nodeclaims", False),
    "PodGroup": ("podgroups", True),
    "Namespace": ("namespaces", False),
    "CustomResourceDefinition": ("customresourcedefinitions", False),
    "ServiceAccount": ("serviceaccounts", True),
    "ClusterRole": ("clusterroles", False),
    "ClusterRoleBinding": ("clusterrolebindings", False),
    "Role": ("roles", True),
    "RoleBinding": ("rolebindings", True),
    "ConfigMap": ("configmaps", True),
    "Secret": ("secrets", True),
    "Lease": ("leases", True),
    "PriorityClass": ("priorityclasses", False),
    "RuntimeClass": ("runtimeclasses", False),
    "LimitRange": ("limitranges", True),
    "StorageClass": ("storageclasses", False),
    "CSIDriver": ("csidrivers", False),
    "DeviceClass": ("deviceclasses", False),
    "Node": ("nodes", False),
    "CSINode": ("csinodes", False),
    "CSIStorageCapacity": ("csistoragecapacities", True),
    "PersistentVolume": ("persistentvolumes", False),
    "PersistentVolumeClaim": ("persistentvolumeclaims", True),
    "VolumeAttachment": ("volumeattachments", False),
    "ResourceSlice": ("resourceslices", False),
    "ResourceClaimTemplate": ("resourceclaimtemplates", True),
    "ResourceClaim": ("resourceclaims", True),
    "Service": ("services", True),
    "ReplicationController": ("replicationcontrollers", True),
    "Deployment": ("deployments", True),
    "ReplicaSet": ("replicasets", True),
    "StatefulSet": ("statefulsets", True),
    "DaemonSet": ("daemonsets", True),
    "ControllerRevision": ("controllerrevisions", True),
    "HorizontalPodAutoscaler": ("horizontalpodautoscalers", True),
    "Job": ("jobs", True),
    "CronJob": ("cronjobs", True),
    "PodDisruptionBudget": ("poddisruptionbudgets", True),
    "Pod": ("pods", True),
    "Event": ("events", True),
    "ResourceQuota": ("resourcequotas", True),
}
# Admission reads these through caches, which lag a little behind a write.
READ_BY_ADMISSION = {"PriorityClass", "RuntimeClass", "LimitRange", "StorageClass"}
ADMISSION_LAG_SECONDS = 0.5


class ApiError(Exception):
    """The API server refused a call. `status` is the HTTP status."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def url_of(obj: Object, *, named: bool = True) -> str:
    """The path of an object, or of its collection."""
    plural, namespaced = KINDS[obj["kind"]]
    url = "/api/v1" if obj["apiVersion"] == "v1" else f"/apis/{obj['apiVersion']}"
    if namespaced:
        url += f"/namespaces/{obj['metadata'].get('namespace', 'default')}"
    return f"{url}/{plural}/{obj['metadata']['name']}" if named else f"{url}/{plural}"


class Api:
    """User `admin` may do anything; user `limited` has no role until a test binds one."""

    def __init__(self, folder: Path, port: int, tokens: dict[str, str]) -> None:
        self.folder, self.port, self.tokens = folder, port, tokens
        self.url = self._direct_url = f"https://127.0.0.1:{port}"
        """Where other clients are sent, which may be a relay."""
        self.certificate = folder / "apiserver.crt"
        self._pool = urllib3.PoolManager(
            ca_certs=str(self.certificate), maxsize=32, retries=False, timeout=60
        )

    def call(self, method: str, url: str, body: Object | None = None) -> Any:
        """Make one call as `admin`. A PATCH is a merge patch."""
        text = self.send(method, url, json.dumps(body) if body else None)
        return json.loads(text) if text.startswith("{") else text

    def send(self, method: str, url: str, data: str | None = None) -> str:
        kind = "merge-patch+json" if method == "PATCH" else "json"
        headers = {
            "Authorization": f"Bearer {self.tokens['admin']}",
            "Content-Type": f"application/{kind}",
        }
        try:
            response = self._pool.request(
                method, self._direct_url + url, body=data, headers=headers
            )
        except urllib3.exceptions.HTTPError as error:
            raise ConnectionError(f"{method} {url}: {error}") from error
        text = response.data.decode()
        if response.status >= 400:
            raise ApiError(f"{method} {url}: {response.status} {text}", response.status)
        return text

    def listing(self, url: str) -> Object:
        """A collection, with the apiVersion and kind that the server leaves out of its items."""
        listing = self.call("GET", url)
        kind = {"apiVersion": listing["apiVersion"], "kind": listing["kind"].removesuffix("List")}
        return listing | {"items": [kind | item for item in listing["items"]]}

    def watch(self, url: str) -> Iterator[Object]:
        """A collection's objects as ADDED events, then its changes, until the server is gone."""
        listing = self.listing(url)
        yield from ({"type": "ADDED", "object": item} for item in listing["items"])
        version = listing["metadata"]["resourceVersion"]
        headers = {"Authorization": f"Bearer {self.tokens['admin']}"}
        options = {"headers": headers, "preload_content": False, "timeout": None}
        try:
            while True:  # the server ends the watch of a client that falls behind
                query = f"{self._direct_url}{url}?watch=true&resourceVersion={version}"
                for event in map(json.loads, self._pool.request("GET", query, **options)):
                    if event.get("type", "ERROR") == "ERROR":
                        raise ConnectionError(f"GET {query}: {event}")
                    version = event["object"]["metadata"]["resourceVersion"]
                    yield event
        except urllib3.exceptions.HTTPError as error:
            raise ConnectionError(f"GET {url}: {error}") from error

    def get(self, obj: Object) -> Object:
        """The object as the server has it now."""
        return self.call("GET", url_of(obj))

    def create(self, obj: Object) -> Object:
        """Create an object with its status and, if it is terminating, its deletion mark."""
        made = self.call("POST", url_of(obj, named=False), obj)
        if obj.get("status") and obj["kind"] != "Node":
            made = self.call("PATCH", url_of(obj) + "/status", {"status": obj["status"]})
        if obj["metadata"].get("deletionTimestamp"):
            made = self.call("DELETE", url_of(obj), {"gracePeriodSeconds": 86400})
        made["metadata"].pop("managedFields", None)
        return made

    def create_all(self, objects: list[Object]) -> list[Object]:
        """Create objects kind by kind, so that each finds what it refers to."""
        order = list(KINDS)
        made: list[Object] = []
        settled_at = 0.0
        for obj in sorted(objects, key=lambda obj: order.index(obj["kind"])):
            if obj["kind"] in ("PersistentVolumeClaim", "Pod"):
                time.sleep(max(0.0, settled_at - time.monotonic()))
            made.append(self.create(obj))
            if obj["kind"] in READ_BY_ADMISSION:
                settled_at = time.monotonic() + ADMISSION_LAG_SECONDS
        time.sleep(max(0.0, settled_at - time.monotonic()))
        return made

    def remove(self, obj: Object) -> None:
        """Delete an object at once: no kubelet is there to end a pod gracefully."""
        self.call("DELETE", url_of(obj), {"gracePeriodSeconds": 0})

    def kubeconfig(self, user: str = "admin") -> Path:
        cluster = {"server": self.url, "certificate-authority": str(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "local",
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": self.tokens[user]}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": user}}],
        }
        path = self.folder / f"{user}.kubeconfig"
        if not path.exists():  # a running process may be reading it
            path.write_text(json.dumps(config))
        return path
