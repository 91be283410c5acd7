"""Why the API server would refuse a workload or a PVC, or a change to one."""

from scheduler_core.model.selectors import matches
from scheduler_core.model.template_digest import same_template
from scheduler_core.model.validation import FieldErrors
from scheduler_core.model.volumes import PersistentVolumeClaimSpec, PVCTemplate
from scheduler_core.model.workloads import (
    DaemonSet,
    Deployment,
    IntOrPercent,
    Job,
    Owner,
    RollingUpdate,
    StatefulSet,
    Workload,
)

_IMMUTABLE = "cannot be changed"


def validate_workload(owner: Owner) -> FieldErrors:
    if not isinstance(owner, Workload) or isinstance(owner, Job):
        return
    spec = owner.spec
    if spec.selector and not matches(spec.selector.compiled(), spec.template.metadata.labels):
        yield "spec.template.metadata.labels", "do not match spec.selector"
    if isinstance(owner, Deployment):
        limits = spec.strategy.rolling_update
        if spec.strategy.type == "Recreate" and limits != RollingUpdate():
            yield "spec.strategy.rollingUpdate", "may not be set with the type Recreate"
        elif _is_zero(limits.max_surge) and _is_zero(limits.max_unavailable):
            yield "spec.strategy.rollingUpdate", "cannot have 0 for maxSurge and maxUnavailable"
    elif isinstance(owner, DaemonSet) and spec.update_strategy.type != "OnDelete":
        limits = spec.update_strategy.rolling_update
        both = limits.max_surge is not None and limits.max_unavailable is not None
        if both and _is_zero(limits.max_surge) == _is_zero(limits.max_unavailable):
            problem = "must have 0 for exactly one of maxSurge and maxUnavailable"
            yield "spec.updateStrategy.rollingUpdate", problem


def validate_workload_update(owner: Owner, old: Owner) -> FieldErrors:
    """A field that the manifest leaves out keeps its value."""
    if isinstance(owner, Job):
        if same_template(owner.spec.template, old.spec.template) is False:
            yield "spec.template", f"{_IMMUTABLE}, so the old Job must be deleted first"
    elif isinstance(owner, Workload) and owner.spec.selector not in (None, old.spec.selector):
        yield "spec.selector", _IMMUTABLE
    if isinstance(owner, StatefulSet) and isinstance(old, StatefulSet):
        spec, policy = owner.spec, old.spec.pod_management_policy or "OrderedReady"
        if spec.pod_management_policy not in ("", policy):
            yield "spec.podManagementPolicy", _IMMUTABLE
        claims = [*map(_claim_facts, spec.volume_claim_templates)]
        if claims and claims != [*map(_claim_facts, old.spec.volume_claim_templates)]:
            yield "spec.volumeClaimTemplates", _IMMUTABLE


def validate_pvc_update(
    spec: PersistentVolumeClaimSpec, old: PersistentVolumeClaimSpec
) -> FieldErrors:
    if old.storage_class_name and spec.storage_class_name not in (None, old.storage_class_name):
        yield "spec.storageClassName", _IMMUTABLE
    if spec.access_modes and old.access_modes and spec.access_modes != old.access_modes:
        yield "spec.accessModes", _IMMUTABLE
    if 0 < _size(spec) < _size(old):
        yield "spec.resources.requests.storage", "cannot be lowered"


def _is_zero(amount: IntOrPercent | None) -> bool:
    return amount in (0, "0%")


def _size(spec: PersistentVolumeClaimSpec) -> int:
    size = spec.resources.requests.get("storage")
    return size.value if size else 0


def _claim_facts(template: PVCTemplate) -> tuple[object, ...]:
    meta, spec = template.metadata, template.spec
    kind = spec.access_modes, spec.storage_class_name, spec.volume_mode
    return meta.name, meta.labels, _size(spec), kind
