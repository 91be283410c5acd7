"""The manifests of an `apply` step: which are read, which are hooks, and which may make pods."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from scheduler_core.model.decoding import decode_as, decode_object, to_manifest
from scheduler_core.model.errors import InputError
from scheduler_core.model.kinds import model_of_object, name_in
from scheduler_core.model.meta import KubeObject, Manifest
from scheduler_core.model.selectors import label_integer
from scheduler_core.model.workloads import CronJob, Rollout

Phase = Literal["before", "main", "after", "never"]

_HOOKS = ("helm.sh/hook", "argocd.argoproj.io/hook")
_PHASES: dict[Phase, set[str]] = {
    "before": {"pre-install", "pre-upgrade", "presync"},
    "after": {"post-install", "post-upgrade", "sync", "postsync"},
}
_INSTALL_HOOKS = {"pre-install", "post-install"}
_APPLIED_ONLY: dict[tuple[str, str], type[KubeObject]] = {
    ("batch", "CronJob"): CronJob,
    ("argoproj.io", "Rollout"): Rollout,
}
# Fields that give away a custom resource that makes pods, at any depth of its spec.
_SIGNS = (
    "replicas",
    "resources",
    "containers",
    "instances",
    "replicaCount",
    "podTemplate",
    "nodeSets",
)
# These run or scale workloads, and show none of those fields.
_POD_MAKERS = {
    ("helm.toolkit.fluxcd.io", "HelmRelease"),
    ("kustomize.toolkit.fluxcd.io", "Kustomization"),
    ("helm.cattle.io", "HelmChart"),
    ("argoproj.io", "Application"),
    ("argoproj.io", "ApplicationSet"),
    ("argoproj.io", "CronWorkflow"),
    ("argoproj.io", "Workflow"),
    ("keda.sh", "ScaledObject"),
    ("sparkoperator.k8s.io", "SparkApplication"),
    ("tekton.dev", "PipelineRun"),
    ("tekton.dev", "TaskRun"),
}
# A group without a dot is built in. These are its only kinds that are applied and not read.
_INERT = {"ConfigMap", "Endpoints", "PodTemplate", "Secret", "ServiceAccount"}


class Applied(NamedTuple):
    obj: KubeObject
    sets_replicas: bool

    @property
    def phase(self) -> Phase:
        return _phase(_hooks(self.obj.metadata.annotations))

    @property
    def only_at_install(self) -> bool:
        hooks = _hooks(self.obj.metadata.annotations) or set()
        run = hooks & set().union(*_PHASES.values())
        return bool(run) and run <= _INSTALL_HOOKS

    @property
    def weight(self) -> int:
        """Helm runs the lightest hook first."""
        given = self.obj.metadata.annotations.get(f"{_HOOKS[0]}-weight", "")
        return label_integer(given) or 0


class Foreign(NamedTuple):
    """A manifest of a kind that is not read."""

    group: str
    kind: str
    name: str
    """As `namespace/Kind/name`, or the kind alone."""
    sign: str
    """Why it looks as if it makes pods, or empty."""
    phase: Phase


def flattened(manifests: Sequence[object]) -> list[Manifest]:
    """The manifests, with each List replaced by its items. Raises InputError."""
    found = []
    for manifest in manifests:
        items = manifest.get("items") if isinstance(manifest, dict) else None
        for item in items if isinstance(items, list) else [manifest]:
            if not isinstance(item, dict):
                raise InputError("each manifest must be a mapping, with apiVersion and kind")
            found.append(item)
    return found


def applied_model(manifest: Manifest) -> type[KubeObject] | None:
    """Raises InputError for a misspelt kind."""
    version, kind = _type_of(manifest)
    only_applied = _APPLIED_ONLY.get((version.rpartition("/")[0], kind))
    return only_applied or model_of_object(version, kind, lambda: name_in(manifest))


def in_namespace(manifest: Manifest, namespace: str | None) -> Manifest:
    """Gives it a default. A kind that is not read is taken to be namespaced, as most are."""
    model, meta = applied_model(manifest), manifest.get("metadata")
    if not (namespace and isinstance(meta, dict)) or (model and not model.namespaced):
        return manifest
    return manifest | {"metadata": meta | {"namespace": meta.get("namespace") or namespace}}


def read_manifest(manifest: Manifest) -> Applied | Foreign:
    """Raises InputError."""
    version, kind = _type_of(manifest)
    model, spec = applied_model(manifest), manifest.get("spec")
    if model or not kind:
        obj = decode_as(manifest, model, version) if model else decode_object(manifest)
        return Applied(obj, isinstance(spec, dict) and spec.get("replicas") is not None)
    group, meta = version.rpartition("/")[0], _identity(manifest)
    name = f"{meta.get('namespace', 'default')}/{kind}/{meta['name']}" if "name" in meta else kind
    field = _sign_field(manifest)
    sign = "its controller runs or scales workloads" * ((group, kind) in _POD_MAKERS)
    if "." not in group and kind not in _INERT:
        sign = f"its kind may be misspelt: {version or 'Kubernetes'} has none of that name"
    phase = _phase(_hooks(_annotations(manifest)))
    return Foreign(group, kind, name, f"its spec has {field}" if field else sign, phase)


def storable_manifest(manifest: Manifest) -> Manifest:
    """Only what a simulation reads of it: no env values, and nothing of a Secret."""
    found, (version, kind) = read_manifest(manifest), _type_of(manifest)
    if isinstance(found, Foreign):
        kept: Manifest = {"apiVersion": version, "kind": kind}
        if not _is_built_in(found.group) and (meta := _identity(manifest)):
            never = {"annotations": {_HOOKS[0]: "test"}} if found.phase == "never" else {}
            kept["metadata"] = meta | never
        return kept | ({"spec": {field: {}}} if (field := _sign_field(manifest)) else {})
    kept = to_manifest(found.obj)
    # Its default is left out of `kept`, but to set it is not the same as to leave it.
    if found.sets_replicas:
        kept.setdefault("spec", {}).setdefault("replicas", 1)
    return kept


def _annotations(manifest: Manifest) -> Manifest:
    meta = manifest.get("metadata")
    found = meta.get("annotations") if isinstance(meta, dict) else None
    return found if isinstance(found, dict) else {}


def _hooks(annotations: Manifest) -> set[str] | None:
    given = next((str(annotations[key]) for key in _HOOKS if key in annotations), None)
    return None if given is None else {hook.strip().lower() for hook in given.split(",")}


def _phase(hooks: set[str] | None) -> Phase:
    """Test, delete and rollback hooks run neither at an install nor at an upgrade."""
    if hooks is None:
        return "main"
    return next((phase for phase, names in _PHASES.items() if hooks & names), "never")


def _type_of(manifest: Manifest) -> tuple[str, str]:
    return str(manifest.get("apiVersion") or ""), str(manifest.get("kind") or "")


def _identity(manifest: Manifest) -> dict[str, str]:
    meta = manifest.get("metadata")
    given = meta if isinstance(meta, dict) else {}
    return {key: str(given[key]) for key in ("namespace", "name") if given.get(key)}


def _is_built_in(group: str) -> bool:
    return "." not in group or group in ("apiextensions.k8s.io", "admissionregistration.k8s.io")


def _sign_field(manifest: Manifest) -> str:
    spec = manifest.get("spec")
    if _is_built_in(_type_of(manifest)[0].rpartition("/")[0]) or not isinstance(spec, dict):
        return ""
    own = (sign for sign in (*_SIGNS, "image") if sign in spec)
    return next(own, "") or next(_nested_signs(spec), "")


def _nested_signs(spec: Manifest) -> Iterator[str]:
    """Deeper down, `resources` is often a list of kinds, as in a policy."""
    stack: list[Any] = [spec]
    while stack:
        value = stack.pop()
        if isinstance(value, list):
            stack += value
        elif isinstance(value, dict):
            amounts = value.get("resources")
            sized = isinstance(amounts, dict) and ("requests" in amounts or "limits" in amounts)
            yield from (s for s in _SIGNS if s in value and (s != "resources" or sized))
            stack += value.values()
