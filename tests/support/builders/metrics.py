"""Samples of measured use, as metrics.k8s.io gives them."""

from datetime import timedelta

from tests.support.build import NOW
from tests.support.manifests import manifest

GROUP = "metrics.k8s.io/v1beta1"


def ago(seconds, now=NOW):
    return (now - timedelta(seconds=seconds)).isoformat()


def running(seconds=3600):
    return {"phase": "Running", "startTime": ago(seconds)}


def node_use(name, cpu, memory="1Gi", *, age=10, now=NOW):
    when = {"timestamp": ago(age, now), "window": "20s"}
    return manifest(GROUP, "NodeMetrics", name, usage={"cpu": cpu, "memory": memory}, **when)


def pod_use(name, cpu, memory="100Mi", *, age=10, now=NOW):
    containers = [{"name": "main", "usage": {"cpu": cpu, "memory": memory}}]
    when = {"timestamp": ago(age, now), "window": "20s"}
    return manifest(
        GROUP, "PodMetrics", name, {"namespace": "default"}, containers=containers, **when
    )
