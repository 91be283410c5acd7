"""The ConfigMap in which cluster-autoscaler reports on its node groups."""

import re

from msgspec.structs import force_setattr

from scheduler_core.model.meta import KubeObject, Struct

STATUS_NAME = "cluster-autoscaler-status"
USUAL_NAMESPACE = "kube-system"


# It is written every 10 seconds, and mostly only these differ. Before 1.30 it was prose.
_PROBE_TIMES = re.compile(
    r"^(?:time|[ \t]*[lL]astProbeTime):.*\n?|(?<=^Cluster-autoscaler status) at .*(?=:$)",
    re.MULTILINE,
)


class StatusData(Struct, frozen=True):
    status: str = ""
    """Without the times at which it was written, so that only a real change is one."""

    def __post_init__(self) -> None:
        force_setattr(self, "status", _PROBE_TIMES.sub("", self.status))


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
