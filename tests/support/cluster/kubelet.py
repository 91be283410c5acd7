"""Stand-ins for the kubelets and a CSI provisioner, which cannot run in a test."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from tests.support.cluster.api import Api, ApiError, Object, url_of

PROVISIONER = "disks.test"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
HOSTNAME = "kubernetes.io/hostname"
NODE_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
READINESS = ("ContainersReady", "Ready")
PERIOD_SECONDS = 0.2
LEASE_PERIOD_SECONDS = 10


@contextlib.contextmanager
def kubelets(api: Api, shutdown_seconds: float = 0) -> Iterator[None]:
    """Renew every node's Lease, mark bound pods Running and Ready, and finish deletions."""
    renewed: dict[str, float] = {}
    stopping_since: dict[str, float] = {}

    def tend_pod(pod: Object) -> None:
        meta, now = pod["metadata"], time.monotonic()
        stopping = meta.get("deletionTimestamp")
        if not stopping or now - stopping_since.setdefault(meta["uid"], now) >= shutdown_seconds:
            _tend_pod(api, pod)

    def tend_node(node: Object) -> None:
        name = node["metadata"]["name"]
        if name not in renewed or time.monotonic() - renewed[name] > LEASE_PERIOD_SECONDS:
            _renew_lease(api, name)
            renewed[name] = time.monotonic()

    with (
        _tending(api, "/api/v1/nodes", tend_node, period_seconds=1),
        _tending(api, "/api/v1/pods?fieldSelector=spec.nodeName!=", tend_pod),
    ):
        yield


def provisioner(api: Api, name: str = PROVISIONER) -> contextlib.AbstractContextManager[None]:
    """Make a volume on the node that was selected for a claim, and bind the two.

    It serves the classes whose provisioner is `name`, and needs no controller manager.
    """

    def tend(claim: Object) -> None:
        node = claim["metadata"].get("annotations", {}).get(SELECTED_NODE)
        if node and claim["status"]["phase"] == "Pending":
            classes = "/apis/storage.k8s.io/v1/storageclasses"
            kind = api.call("GET", f"{classes}/{claim['spec']['storageClassName']}")
            if kind["provisioner"] == name:
                provision(api, claim, node, name)

    return _tending(api, "/api/v1/persistentvolumeclaims", tend)


def provision(api: Api, claim: Object, node: str, driver: str = PROVISIONER) -> None:
    meta, wanted = claim["metadata"], claim["spec"]
    name = f"pvc-{meta['uid']}"
    here = {"key": HOSTNAME, "operator": "In", "values": [node]}
    spec = {
        "accessModes": wanted["accessModes"],
        "capacity": wanted["resources"]["requests"],
        "storageClassName": wanted["storageClassName"],
        "csi": {"driver": driver, "volumeHandle": name},
        "claimRef": {key: meta[key] for key in ("namespace", "name", "uid")},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
    }
    volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}}
    with unless(409):
        api.create(volume | {"spec": spec, "status": {"phase": "Bound"}})
    url = url_of(claim | {"apiVersion": "v1", "kind": "PersistentVolumeClaim"})
    done = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    api.call("PATCH", url, {"metadata": done, "spec": {"volumeName": name}})
    api.call("PATCH", f"{url}/status", {"status": {"phase": "Bound"}})


def _tend_pod(api: Api, pod: Object) -> None:
    if pod["metadata"].get("deletionTimestamp"):
        remove_pod(api, pod)
    elif pod["status"]["phase"] == "Pending":
        start_pod(api, pod)


def start_pod(api: Api, pod: Object) -> None:
    _report(api, pod, "Running", dict.fromkeys(("Initialized", *READINESS), "True"))


def fail_pod(api: Api, pod: Object) -> None:
    """What a kubelet reports once it has killed a deleted pod's containers. Jobs wait for it."""
    _report(api, pod, "Failed", dict.fromkeys(READINESS, "False"))


def remove_pod(api: Api, pod: Object) -> None:
    options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
    api.call("DELETE", _pod_url(pod), options)


def _report(api: Api, pod: Object, phase: str, reached: dict[str, str]) -> None:
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    conditions = [c for c in pod["status"].get("conditions", []) if c["type"] not in reached]
    conditions += [{"type": k, "status": v, "lastTransitionTime": now} for k, v in reached.items()]
    started = pod["status"].get("startTime", now)
    status = {"phase": phase, "startTime": started, "conditions": conditions}
    unchanged = {"resourceVersion": pod["metadata"]["resourceVersion"]}
    api.call("PATCH", f"{_pod_url(pod)}/status", {"metadata": unchanged, "status": status})


def _pod_url(pod: Object) -> str:
    return url_of(pod | {"apiVersion": "v1", "kind": "Pod"})


def _renew_lease(api: Api, node: str) -> None:
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
    spec = {"holderIdentity": node, "leaseDurationSeconds": 40, "renewTime": now}
    with unless(404):
        api.call("PATCH", f"{NODE_LEASES}/{node}", {"spec": spec})
        return
    api.call("POST", NODE_LEASES, {"metadata": {"name": node}, "spec": spec})


@contextlib.contextmanager
def unless(*statuses: int) -> Iterator[None]:
    """Carry on after the block if the API server answers with one of these HTTP statuses."""
    try:
        yield
    except ApiError as error:
        if error.status not in statuses:
            raise


@contextlib.contextmanager
def _tending(
    api: Api, url: str, tend: Callable[[Object], None], period_seconds: float = PERIOD_SECONDS
) -> Iterator[None]:
    """Go over a list again and again, through restarts of the server. A fault fails the test."""
    stopped = threading.Event()
    faults: list[Exception] = []

    def run() -> None:
        wait_seconds = 0.0
        while not stopped.wait(wait_seconds):
            spent = 0.0
            try:
                with contextlib.suppress(ConnectionError), unless(429, 500, 503, 504):
                    began = time.monotonic()
                    items = api.call("GET", url)["items"]
                    spent = time.monotonic() - began
                    for item in items:
                        if stopped.is_set():
                            return
                        with unless(404, 409):
                            tend(item)
            except Exception as error:
                faults.append(error)
                return
            # Long lists are read less often, to leave the processor to what is being tested.
            wait_seconds = max(period_seconds, 5 * spent)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
    if faults:
        raise faults[0]
