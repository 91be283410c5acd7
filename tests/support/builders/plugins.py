"""What one plugin says of the pod `default/web`, and the manifests that several tests need."""

import pytest

from scheduler_core.model.errors import InputError
from tests.support.build import HOSTNAME, engine_of, explain, pod
from tests.support.manifests import claim, container, manifest

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
STORAGE = "storage.k8s.io/v1"
LEAVING = {"deletionTimestamp": "2025-06-01T13:00:00Z"}


def cases(names, table):
    return pytest.mark.parametrize(names, table.values(), ids=table)


def configured(plugin, args):
    return engine_of(profiles=[{"pluginConfig": [{"name": plugin, "args": args}]}])


def ask(*manifests, engine=None):
    return explain("web", *manifests, engine=engine)


def blockers_on(explanation, name="n1"):
    """The caption and the detail of each of a node's blockers."""
    return [(b.caption, b.detail) for b in explanation.report(explanation.row[name]).blockers]


def scores_of(explanation, plugin):
    """A plugin's unweighted score and its inputs, for each node that it scored."""
    return {
        name: (part.score, part.inputs)
        for name, row in explanation.row.items()
        for part in explanation.report(row).parts
        if part.plugin == plugin
    }


def refusal(plugin, args):
    """The field and the problem for which a plugin's arguments are refused."""
    with pytest.raises(InputError) as caught:
        configured(plugin, args)
    return str(caught.value).partition("profiles[0].pluginConfig[0].args.")[2]


def web(**fields):
    return pod("web", **fields)


def rule(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def node_terms(*terms):
    return {"nodeSelectorTerms": [{"matchExpressions": [term]} for term in terms]}


def listening(port=80, **fields):
    return [container(ports=[{"containerPort": port, "hostPort": port, **fields}])]


def term(key=HOSTNAME, fields=None, **labels):
    return {"topologyKey": key, "labelSelector": {"matchLabels": labels}} | (fields or {})


def near(*terms):
    return {"podAffinity": {REQUIRED: list(terms)}}


def away_from(*terms):
    return {"podAntiAffinity": {REQUIRED: list(terms)}}


def spread_by(key, when="DoNotSchedule", **fields):
    return [term(key, app="web") | {"maxSkew": 1, "whenUnsatisfiable": when} | fields]


def mounting(*claims):
    return [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]


def late_class(name="late", provisioner="csi.test", meta=None, **fields):
    fields = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"} | fields
    return manifest(STORAGE, "StorageClass", name, meta, **fields)


def volume(name, size="1Gi", meta=None, **spec):
    spec = {"capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"]} | spec
    return manifest("v1", "PersistentVolume", name, meta, spec=spec)


def bound(name="data", labels=None, mode="ReadWriteOnce", namespace="default", **spec):
    """A claim and its volume, `pv-<name>`, which is a CSI one unless `spec` has another source."""
    meta = {"namespace": namespace, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    if not spec.keys() - {"nodeAffinity"}:
        spec["csi"] = {"driver": "csi.test", "volumeHandle": name}
    owner = {"namespace": namespace, "name": name}
    return [
        claim(name, meta, volumeName=f"pv-{name}", accessModes=[mode]),
        volume(f"pv-{name}", meta={"labels": labels or {}}, claimRef=owner, **spec),
    ]


def csi_node(driver="csi.test", limit=None, migrated=""):
    meta = {"annotations": {"storage.alpha.kubernetes.io/migrated-plugins": migrated}}
    drivers = [{"name": driver, "allocatable": {"count": limit}}]
    return manifest(STORAGE, "CSINode", "n1", meta, spec={"drivers": drivers})
