"""Runs a cluster-autoscaler with the KWOK provider against a control plane."""

import contextlib
import json
import os
import re
import subprocess
import time
from collections import Counter

from tests.conformance.cluster_autoscaler.generator import GROUP
from tests.conformance.karpenter.recorder import PODS, items, was_tried
from tests.support.cluster.api import url_of
from tests.support.cluster.control_plane import free_port, running
from tests.support.manifests import listing, manifest
from tests.support.waiting import eventually

MAPS = "/api/v1/namespaces/kube-system/configmaps"
STATUS = f"{MAPS}?fieldSelector=metadata.name=cluster-autoscaler-status"
NODES, EVENTS = "/api/v1/nodes", "/api/v1/namespaces/default/events"
DUMPED = (
    *(STATUS, PODS, NODES, "/apis/apps/v1/daemonsets"),
    *("/api/v1/persistentvolumes", "/api/v1/persistentvolumeclaims"),
)
QUIET_LOOPS = 6
# It waits until some pod is this old.
_YOUNG_SECONDS = 2


def configure(api, templates):
    config = {
        "apiVersion": "v1alpha1",
        "readNodesFrom": "configmap",
        "nodegroups": {"fromNodeLabelKey": GROUP},
        "nodes": {"skipTaint": True},
        "configmap": {"name": "kwok-provider-templates"},
    }
    for key, value in (("config", config), ("templates", listing(*templates))):
        data = {key: json.dumps(value)}
        api.call("POST", MAPS, manifest("v1", "ConfigMap", f"kwok-provider-{key}", data=data))


@contextlib.contextmanager
def cluster_autoscaler(api, binary, *flags):
    """Yields a function that reads its log."""
    kubeconfig, path = api.kubeconfig(), api.folder / "cluster-autoscaler.log"
    own = ["--cloud-provider=kwok", f"--kubeconfig={kubeconfig}", "--leader-elect=false", "-v=5"]
    own += [f"--address=127.0.0.1:{free_port()}", "--scan-interval=200ms", "--kube-client-qps=200"]
    environment = os.environ | {"KUBECONFIG": str(kubeconfig), "KWOK_PROVIDER_MODE": "local"}
    environment["POD_NAMESPACE"] = "kube-system"
    with (
        path.open("w") as log,
        running([str(binary), *own, *flags], env=environment, stdout=log, stderr=subprocess.STDOUT),
    ):
        yield path.read_text


def record(api, binary, objects, templates):
    """The cluster before it acts and while its nodes are on their way, and what it did."""
    waiting = [o for o in objects if o["kind"] == "Pod" and "nodeName" not in o["spec"]]
    with api.scratch():
        configure(api, templates)
        api.create_all([each for each in objects if each not in waiting])
        for node in (each for each in objects if each["kind"] == "Node"):
            api.call("PATCH", url_of(node), {"spec": {"taints": node["spec"]["taints"]}})
        with cluster_autoscaler(api, binary, "--scale-down-enabled=false"):
            eventually(
                lambda: any("nodeGroups" in each["data"]["status"] for each in items(api, STATUS))
            )
        api.create_all(waiting)
        with api.scheduler():
            eventually(lambda: all(map(was_tried, items(api, PODS))))
            time.sleep(_YOUNG_SECONDS)
        served = _dump(api)
        with cluster_autoscaler(api, binary, "--scale-down-enabled=false") as log:
            eventually(lambda: _last_loops(log()), period_seconds=0.3)
            refused = _refused(_last_loops(log())[-1])
        after = _dump(api)
        events = [each for each in items(api, EVENTS) if "ScaleUp" in each["reason"]]
    launches = _sizes(after) - _sizes(served)
    return {"served": served, "after": after + events, "refused": refused, "launches": launches}


def _dump(api):
    found = [each for url in DUMPED for each in items(api, url)]
    for each in found:
        each["metadata"].pop("managedFields", None)
    return found


def _last_loops(log):
    """The logs of its last whole loops, once enough in a row have grown no group."""
    loops = log.rpartition("Final scale-up plan")[2].split("Starting main loop")[1:-1]
    return loops if len(loops) >= QUIET_LOOPS else []


def _refused(loop):
    """By workload, the pods for which it has no node, besides the expendable ones."""
    return Counter(re.findall(r"Pod default/(\w+)-\d+ is unschedulable", loop))


def _sizes(objects):
    return Counter(o["metadata"]["labels"][GROUP] for o in objects if o["kind"] == "Node")
