"""Manifests for the tests of live mode, and readings of what a scheduler wrote."""

from tests.support.build import pod
from tests.support.cluster.api import url_of
from tests.support.cluster.kubelet import HOSTNAME
from tests.support.manifests import manifest
from tests.support.waiting import eventually

DEVICES = "resource.k8s.io/v1"
DRIVER = "gpu.test"
LEASE = manifest("coordination.k8s.io/v1", "Lease", "kscheduler", {"namespace": "kube-system"})
# The test client sends it with spaces and in this order, and the API server stores it so.
OPAQUE = {"opaque": {"driver": DRIVER, "parameters": {"mode": "shared", "level": 2}}}


def ours(name, **fields):
    return pod(name, **{"schedulerName": "kscheduler"} | fields)


def mounting(claim_name):
    return [{"name": "data", "persistentVolumeClaim": {"claimName": claim_name}}]


def waiting_class(name, provisioner="kubernetes.io/no-provisioner"):
    fields = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}
    return manifest("storage.k8s.io/v1", "StorageClass", name, **fields)


def local_volume(name, node, class_name):
    here = {"key": HOSTNAME, "operator": "In", "values": [node]}
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "storageClassName": class_name,
        "local": {"path": "/mnt/disk"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
    }
    return manifest("v1", "PersistentVolume", name, spec=spec)


def gpu_class():
    return manifest(DEVICES, "DeviceClass", "gpu", spec={"config": [OPAQUE]})


def gpus(node):
    pool = {"name": node, "resourceSliceCount": 1}
    spec = {"driver": DRIVER, "nodeName": node, "pool": pool, "devices": [{"name": "gpu-0"}]}
    return manifest(DEVICES, "ResourceSlice", node, spec=spec)


def gpu_claim(name):
    request = {"name": "gpu", "exactly": {"deviceClassName": "gpu"}}
    spec = {"devices": {"requests": [request], "config": [OPAQUE]}}
    return manifest(DEVICES, "ResourceClaim", name, spec=spec)


def node_of(api, obj):
    return api.get(obj)["spec"].get("nodeName")


def condition_of(api, obj, kind="PodScheduled"):
    conditions = api.get(obj)["status"].get("conditions", ())
    return next((each for each in conditions if each["type"] == kind), None)


def message_of(api, obj):
    """Why the pod has no node, once a scheduler has said so."""
    return eventually(lambda: condition_of(api, obj), 20).get("message", "")


def until_scheduler_says(api, words, **spec):
    """Waits until kube-scheduler has heard of a change, by what it says of a pod too big to fit.

    Nodes and pods come on separate watches, so a pod can be judged before an earlier change to a
    node is known. Each try takes a new pod, as one that was turned down need not be tried again.
    """
    probe = pod("probe", requests={"cpu": "1000"}, **spec)

    def message():
        api.create(probe)
        try:
            return message_of(api, probe)
        finally:
            api.remove(probe)

    eventually(lambda: words in message())


def events_of(api, obj, reason):
    query = f"fieldSelector=regarding.name={obj['metadata']['name']},reason={reason}"
    return api.call("GET", f"/apis/events.k8s.io/v1/namespaces/default/events?{query}")["items"]


def patch(api, obj, subresource="", **fields):
    return api.call("PATCH", url_of(obj) + subresource, fields)
