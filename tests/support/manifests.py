"""Small manifests, as people write them."""

SERVED = {"uid": "u", "resourceVersion": "7", "creationTimestamp": "2025-01-01T00:00:00Z"}


def manifest(api_version, kind, name, meta=None, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **(meta or {})}} | (
        fields
    )


def container(requests=None, limits=None, name="main", **fields):
    resources = {"requests": requests or {}, "limits": limits or {}}
    return {"name": name, "image": "app", "resources": resources, **fields}


def pod(name="web", meta=None, **spec):
    return manifest("v1", "Pod", name, meta, spec={"containers": [container()], **spec})


def node(name="n1", meta=None):
    return manifest("v1", "Node", name, meta, status={"allocatable": {"cpu": "4"}})


def listing(*items, kind="List"):
    return {"apiVersion": "v1", "items": list(items), "kind": kind}


def without_kind(obj):
    return {key: value for key, value in obj.items() if key not in ("apiVersion", "kind")}


def priority_class(name, value, **fields):
    return manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **fields)


def storage_class(name, *, default=False):
    mark = {"storageclass.kubernetes.io/is-default-class": str(default).lower()}
    return manifest(
        "storage.k8s.io/v1", "StorageClass", name, {"annotations": mark}, provisioner="csi.test"
    )


def claim(name="data", meta=None, **spec):
    size = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return manifest("v1", "PersistentVolumeClaim", name, meta, spec=size | spec)


def anti_affinity(**term):
    term = {"topologyKey": "zone", "labelSelector": {}, **term}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def node_affinity(*terms):
    required = {"nodeSelectorTerms": list(terms)}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}


def spread(**fields):
    return {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", **fields}


def workload(kind, name, template):
    """An owner of pods, with what its kind requires added to the template."""
    labels = {"app": f"{kind.lower()}-{name}"}
    template = template | {"metadata": {"labels": labels} | template.get("metadata", {})}
    if kind in ("Job", "CronJob"):
        spec = {"template": template | {"spec": template["spec"] | {"restartPolicy": "Never"}}}
        if kind == "CronJob":
            spec = {"schedule": "@daily", "jobTemplate": {"spec": spec}}
        return manifest("batch/v1", kind, name, spec=spec)
    if kind == "ReplicationController":
        return manifest("v1", kind, name, spec={"template": template})
    version = "argoproj.io/v1alpha1" if kind == "Rollout" else "apps/v1"
    return manifest(
        version, kind, name, spec={"selector": {"matchLabels": labels}, "template": template}
    )
