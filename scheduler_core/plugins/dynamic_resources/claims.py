"""Finding a pod's ResourceClaims."""

from scheduler_core.framework.results import Rejected
from scheduler_core.model.devices import ResourceClaim, ResourceClaimTemplate
from scheduler_core.model.pod import Pod, PodResourceClaim
from scheduler_core.plugins.common.pvcs import is_owned_by
from scheduler_core.state import ClusterState


def claims_of(pod: Pod, state: ClusterState) -> list[ResourceClaim]:
    """Raises Rejected if one of them is not ready for use."""
    claims = []
    for entry in pod.spec.resource_claims:
        name = _claim_name(pod, entry)
        if name is None:
            raise Rejected(
                f'pod "{pod.key}": ResourceClaim not created yet', _why_unmade(pod, entry, state)
            )
        if name:
            claims.append(_usable(pod, name, state, generated=not entry.resource_claim_name))
    return claims


def uses(pod: Pod, claim: ResourceClaim) -> bool:
    return claim.namespace == pod.namespace and any(
        _claim_name(pod, entry) == claim.name for entry in pod.spec.resource_claims
    )


def _claim_name(pod: Pod, entry: PodResourceClaim) -> str | None:
    """None until a template's claim is made, and empty if the controller found none needed."""
    if entry.resource_claim_name:
        return entry.resource_claim_name
    made = pod.status.resource_claim_statuses
    return next((each.resource_claim_name for each in made if each.name == entry.name), None)


def _usable(pod: Pod, name: str, state: ClusterState, generated: bool) -> ResourceClaim:
    claim = state.objects.get(ResourceClaim, name, pod.namespace)
    if claim is None:
        raise Rejected(
            f'could not find ResourceClaim "{pod.namespace}/{name}"',
            f"there is no ResourceClaim {name} in namespace {pod.namespace}",
        )
    if claim.metadata.deletion_timestamp:
        raise Rejected(
            f'resourceclaim "{name}" is being deleted', f"its ResourceClaim {name} is being deleted"
        )
    if generated and not is_owned_by(claim, pod):
        raise Rejected(
            f"ResourceClaim {claim.key} was not created for pod {pod.key} (pod is not owner)",
            f"the ResourceClaim {name} was not made for this pod, which is not its owner",
        )
    return claim


def _why_unmade(pod: Pod, entry: PodResourceClaim, state: ClusterState) -> str:
    template = entry.resource_claim_template_name
    if not template:
        return f"its resourceClaims entry {entry.name} names neither a claim nor a template"
    if state.objects.get(ResourceClaimTemplate, template, pod.namespace) is None:
        return (
            f"it has no claim for {entry.name}, and no ResourceClaimTemplate {template} to make "
            f"one from is known in namespace {pod.namespace}"
        )
    if pod.metadata.served:
        return f"kube-controller-manager has not yet made its claim from the template {template}"
    return (
        f"its claim is made from the template {template} only once the pod is created; to see "
        "whether it would fit, give it a ResourceClaim with that spec by resourceClaimName"
    )
