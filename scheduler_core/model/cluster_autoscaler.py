"""The ConfigMap in which cluster-autoscaler reports on its node groups."""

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
