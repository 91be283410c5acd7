"""A short digest of a pod template, which tells whether applying a manifest starts a rollout."""

from scheduler_core.model.workloads import PodTemplate


def same_template(applied: PodTemplate, live: PodTemplate) -> bool | None:
    """Whether applying one over the other leaves the template as it is. None if unknown."""
    if applied.digest and live.digest:
        return applied.digest == live.digest
    return None if applied.spec == live.spec else False
