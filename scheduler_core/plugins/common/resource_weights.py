"""The resources and weights that NodeResourcesFit and BalancedAllocation score by."""

from typing import Annotated

from msgspec import Meta

from scheduler_core.framework.plugin import Args
from scheduler_core.model.meta import Name
from scheduler_core.model.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, PODS
from scheduler_core.model.requests import Amounts


class ResourceWeight(Args, frozen=True):
    name: Name
    weight: Annotated[int, Meta(ge=0, le=100)] = 1


CPU_AND_MEMORY = (ResourceWeight(CPU), ResourceWeight(MEMORY))


def is_scored(resource: str, requests: Amounts) -> bool:
    """Whether to score a resource. A GPU or the like counts only for a pod that requests it."""
    if resource in (CPU, MEMORY, EPHEMERAL_STORAGE):
        return True
    return resource != PODS and requests.get(resource, 0) > 0
