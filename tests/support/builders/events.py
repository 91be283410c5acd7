"""Events, and the workloads that they speak of."""

from datetime import timedelta

from tests.support.build import NOW, owned_by, pod
from tests.support.manifests import container, manifest

QUOTA = 'Error creating: pods "web-1-x" is forbidden: exceeded quota: <b>compute</b>'


def stamp(minutes_ago):
    return (NOW - timedelta(minutes=minutes_ago)).isoformat()


def event(reason, kind="Pod", name="web", *, ago=0, uid="", by="", **fields):
    about = {"kind": kind, "namespace": "default", "name": name, "uid": uid}
    fields = {"lastTimestamp": stamp(ago), "source": {"component": by}, "message": QUOTA} | fields
    title = f"{name}.{reason.lower()}.{ago}"
    return manifest("v1", "Event", title, involvedObject=about, reason=reason, **fields)


def workload(kind, name, meta=None, **spec):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container()]}}
    spec |= {"selector": {"matchLabels": labels}, "template": template}
    version = "batch/v1" if kind == "Job" else "apps/v1"
    return manifest(version, kind, name, {"uid": "u1"} | (meta or {}), spec=spec)


def member(kind, name, ago=30, phase="Running"):
    meta = owned_by(kind, name) | {"creationTimestamp": stamp(ago)}
    return pod(f"{name}-{ago}", on="n1", meta=meta, status={"phase": phase})
