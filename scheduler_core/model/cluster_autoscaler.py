"""The ConfigMap in which cluster-autoscaler reports on its node groups."""

from msgspec.structs import force_setattr

from scheduler_core.model.meta import KubeObject, Struct

STATUS_NAME = "cluster-autoscaler-status"


class StatusData(Struct, frozen=True):
    status: str = ""


class ConfigMap(KubeObject, frozen=True):
    """Only the one that is called STATUS_NAME is ever read. Others may hold secrets."""

    plural = "configmaps"
    namespaced = True
    add_on = True

    data: StatusData = StatusData()

    def __post_init__(self) -> None:
        # Readers go by the name. A proxy that ignores field selectors could still send others.
        if self.metadata.name != STATUS_NAME:
            force_setattr(self, "data", StatusData())
