"""Placeholder pods, which hold spare room for others and exist to be preempted."""

import re

from scheduler_core.model.pod import Pod
from scheduler_core.model.workloads import workload_of

_PAUSE_IMAGE = re.compile(r"(^|/)pause(-\w+)?([:@]|$)")
_NAME = re.compile(
    r"over-?provision|place-?holder|balloon|headroom|capacity-(reserv|buffer)|(^|-)pause(-|$)"
)


def is_placeholder(pod: Pod) -> bool:
    """A negative priority is not enough: batch work has one too, and does matter."""
    if pod.priority >= 0 or pod.is_daemon or pod.pvc_names:
        return False
    names = pod.spec.priority_class_name, workload_of(pod)[1]
    idle = all(_PAUSE_IMAGE.search(container.image) for container in pod.spec.containers)
    return idle or any(map(_NAME.search, names))
