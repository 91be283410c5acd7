"""A reflector's copy of one kind, which tells a listener what has really changed."""

from collections.abc import Callable, Container

from msgspec.structs import replace

from scheduler_core.cluster.interfaces import Update
from scheduler_core.model.kinds import AUTOSCALERS_ONLY, CONTROLLERS_ONLY
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.workloads import ReplicationController, Workload

# Updates to these kinds are dropped if no field that we keep has changed. Other kinds are written
# back with their resourceVersion as a precondition, so it must be fresh.
_FREQUENTLY_UPDATED = (
    Node,
    Pod,
    Workload,
    ReplicationController,
    *CONTROLLERS_ONLY,
    *AUTOSCALERS_ONLY,
)


class ObjectCache:
    def __init__(self, listener: Callable[[Update], None]) -> None:
        self.objects: dict[str, KubeObject] = {}
        self._listener = listener

    def put(self, obj: KubeObject, *, late: bool = False) -> None:
        key = obj.key
        old = self.objects.get(key)
        if old and old.metadata.uid != obj.metadata.uid:
            self.drop(key, late=late)
            old = None
        if not (old and _is_unchanged(old, obj)):
            self._listener(Update(obj, late=late))
            self.objects[key] = obj

    def drop(self, key: str, last: KubeObject | None = None, *, late: bool = False) -> None:
        if old := self.objects.get(key):
            self._listener(Update(last or old, deleted=True, late=late))
            del self.objects[key]

    def absent_from(self, keys: Container[str]) -> list[str]:
        return [key for key in self.objects if key not in keys]


def _is_unchanged(old: KubeObject, new: KubeObject) -> bool:
    version = old.metadata.resource_version
    if version == new.metadata.resource_version:
        return True
    return isinstance(new, _FREQUENTLY_UPDATED) and old == replace(
        new, metadata=replace(new.metadata, resource_version=version)
    )
