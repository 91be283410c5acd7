"""A short digest of a pod template, which tells whether applying a manifest starts a rollout.

It covers the fields that decoding drops, such as env. A template that kscheduler has written out
lacks those, so it always has the key `digest`, and gets no new one. An empty digest is unknown.
"""

from functools import cache
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import force_setattr, replace

from scheduler_core.model.canonical import canonical_spec
from scheduler_core.model.coercion import free_form
from scheduler_core.model.meta import KubeObject, ObjectMeta
from scheduler_core.model.pod_defaults import with_containers
from scheduler_core.model.volumes import EmptyDir
from scheduler_core.model.workloads import (
    POD_TEMPLATE_HASH,
    ROLLOUT_HASH,
    ControllerRevision,
    CronJob,
    DaemonSet,
    Deployment,
    Job,
    PodTemplate,
    ReplicaSet,
    ReplicationController,
    Rollout,
    StatefulSet,
)

TEMPLATE_PATHS: dict[type, tuple[str, ...]] = {
    **dict.fromkeys(
        (Deployment, ReplicaSet, StatefulSet, DaemonSet, Job, ReplicationController, Rollout),
        ("spec", "template"),
    ),
    ControllerRevision: ("data", "spec", "template"),
    CronJob: ("spec", "jobTemplate", "spec", "template"),
}

_RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
_HASH_LABELS = POD_TEMPLATE_HASH, ROLLOUT_HASH
_JOB_LABELS = (
    "controller-uid",
    "job-name",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
)
# Their controllers compare templates as text, so a quantity in other units is a new revision.
_COMPARED_AS_TEXT = StatefulSet, DaemonSet, ControllerRevision
_UNREADABLE = ValueError, TypeError, RecursionError, msgspec.MsgspecError


class _Written(msgspec.Struct, gc=False):
    metadata: dict[str, Any] | None = None
    spec: Raw = Raw(b"{}")
    digest: Raw = Raw()
    patch: Raw = msgspec.field(default=Raw(), name="$patch")


_encode = msgspec.json.Encoder(enc_hook=str, order="sorted").encode
_decode_written = msgspec.json.Decoder(_Written).decode


def same_template(applied: PodTemplate, live: PodTemplate) -> bool | None:
    """Whether applying one over the other leaves the template as it is. None if unknown."""
    known = bool(applied.digest and live.digest)
    # Even if the digests agree: a template may have been edited since it got its digest.
    if _kept_fields(applied, known) != _kept_fields(live, known):
        return False
    if not known:
        return None
    # The mark of `kubectl rollout restart` survives an apply that does not mention it.
    return applied.digest in (live.digest, live.digest.partition(".")[0])


def _kept_fields(template: PodTemplate, known: bool) -> str:
    # Older snapshots lack restart rules, image volumes, an emptyDir's medium and hostUsers. The
    # digest covers them.
    spec = with_containers(template.spec, lambda each: replace(each, restart_policy_rules=()))
    volumes = tuple(
        replace(v, image=None, empty_dir=v.empty_dir and EmptyDir()) for v in spec.volumes
    )
    spec = replace(spec, unmodelled=(), host_users=True, volumes=volumes)
    if not known:
        # What was stored without a digest was stored without this field, too.
        spec = replace(spec, active_deadline_seconds=None)
    labels = template.metadata.labels
    labels = {key: value for key, value in labels.items() if key not in _JOB_LABELS}
    return _digest(_decode_written(_encode(PodTemplate(ObjectMeta(labels=labels), spec))), Job)


def template_of(obj: KubeObject) -> PodTemplate | None:
    if isinstance(obj, ControllerRevision):
        return obj.data.spec.template
    if isinstance(obj, CronJob):
        return obj.spec.job_template.spec.template
    return obj.spec.template if type(obj) in TEMPLATE_PATHS else None  # type: ignore[attr-defined]


def forget_digest(obj: KubeObject) -> None:
    """For a newly decoded object whose manifest is known to lack fields."""
    if (template := template_of(obj)) and template.digest:
        force_setattr(template, "digest", "")


def written_template(manifest: object, model: type) -> dict[str, Any] | None:
    for key in TEMPLATE_PATHS[model]:
        manifest = manifest.get(key) if isinstance(manifest, dict) else None
    return manifest if isinstance(manifest, dict) else None


def fill_from_manifest(obj: KubeObject, manifest: object) -> None:
    """Sets the digest of an object that has just been decoded from this manifest."""
    template, written = template_of(obj), written_template(manifest, type(obj))
    if template is None or written is None:
        return
    try:
        json = _encode(free_form(written))
        if "digest" not in written:
            digest = _digest(_decode_written(json), type(obj))
        else:
            # With fields that kscheduler never writes, it is not the template that was digested.
            digest = template.digest if json == _encode(template) else ""
    except _UNREADABLE:
        digest = ""
    force_setattr(template, "digest", digest)


def fill_from_json(obj: KubeObject, json: bytes | memoryview | Raw) -> bool:
    """Like `fill_from_manifest`. False if the JSON is unusual, and needs that function."""
    template, model = template_of(obj), type(obj)
    if template is None or template.digest:
        return True
    try:
        written = _path_decoder(model).decode(json)
        for _ in TEMPLATE_PATHS[model]:
            written = written.inner
        if written.digest:
            return True
        if model is ControllerRevision and not written.patch:
            return False
        force_setattr(template, "digest", _digest(written, model))
    except _UNREADABLE:
        return False
    return True


@cache
def _path_decoder(model: type) -> msgspec.json.Decoder[Any]:
    """Skips all of an object but its template."""
    found: type = _Written
    for key in reversed(TEMPLATE_PATHS[model]):
        found = msgspec.defstruct("Path", [("inner", found)], rename={"inner": key}, gc=False)
    return msgspec.json.Decoder(found)


def _digest(written: _Written, model: type) -> str:
    meta = written.metadata or {}
    meta.pop("creationTimestamp", None)
    labels, annotations = meta.get("labels"), meta.get("annotations")
    if isinstance(labels, dict):
        for key in _HASH_LABELS + _JOB_LABELS if model in (Job, CronJob) else _HASH_LABELS:
            labels.pop(key, None)
    restart = annotations.pop(_RESTARTED_AT, None) if isinstance(annotations, dict) else None
    text = _encode({key: value for key, value in meta.items() if value})
    text += canonical_spec(written.spec, notation=model in _COMPARED_AS_TEXT)
    digest = sha256(text).hexdigest()[:16]
    return digest if restart is None else f"{digest}.{sha256(_encode(restart)).hexdigest()[:8]}"
