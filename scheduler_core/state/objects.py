"""The store of all objects by kind and key, with secondary indexes and a change log."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, TypeVar

from scheduler_core.model.kinds import KINDS
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.pod import Pod
from scheduler_core.model.storage import PersistentVolumeClaim
from scheduler_core.model.workloads import (
    TOP_KINDS,
    Owner,
    ReplicationController,
    Workload,
    WorkloadKey,
)
from scheduler_core.state.datastructures import NOTHING, ForkableIndex

K = TypeVar("K", bound=KubeObject)
H = TypeVar("H", bound=Hashable)

Kind = type[KubeObject]
_KeysOf = Callable[[Any], Iterable[Hashable]]
_Indexes = dict[_KeysOf, ForkableIndex[Any, str, Any]]
_MAX_UNINDEXED = 8_192


class ObjectStore:
    def __init__(self, objects: Iterable[KubeObject] = ()) -> None:
        self._by_kind: ForkableIndex[Kind, str, Any] = ForkableIndex()
        for obj in objects:
            self._by_kind.put(type(obj), obj.key, obj)
        self._indexes: dict[Kind, _Indexes] = {}
        self._common_indexes: dict[Kind, _Indexes] = {}
        """Shared with the forks that have the same objects of a kind, so one builds for all."""
        self._unindexed: dict[str, KubeObject | None] = {}
        """The pods that have changed since their indexes were last read, as those have them."""
        self._versions: dict[Kind, object] = {kind: object() for kind in self._by_kind}
        self._logs: dict[Kind, deque[tuple[object, str]]] = {}
        # A reader that falls further behind than this must compare all objects of the kind.
        self.log_length = 2048

    def get(self, kind: type[K], name: str, namespace: str = "") -> K | None:
        """Look an object up by its key, or by name and namespace."""
        every = self._by_kind.get(kind)
        return every.get(f"{namespace}/{name}" if namespace else name) if every else None

    def of(self, kind: type[K]) -> Mapping[str, K]:
        return self._by_kind.get(kind) or NOTHING

    def all(self) -> list[KubeObject]:
        return [obj for kind in self._by_kind for obj in self._by_kind[kind].values()]

    def version(self, kind: Kind) -> object:
        """A token that is replaced whenever an object of this kind changes."""
        return self._versions.get(kind)

    def keep_log(self, kind: Kind) -> None:
        """From now on, remember the latest changes for `changed_since`."""
        self._logs.setdefault(kind, deque(maxlen=self.log_length))

    def changed_since(self, kind: Kind, version: object) -> list[str] | None:
        """The keys that were set after `version`. None if the log does not go back that far."""
        keys = []
        for before, key in reversed(self._logs.get(kind, ())):
            keys.append(key)
            if before is version:
                return keys
        return None

    def index(self, kind: type[K], keys_of: Callable[[K], Iterable[H]]) -> ForkableIndex[H, str, K]:
        """The objects under each key that `keys_of` gives them.

        The index is built on first use and then kept up to date, so pass the same module-level
        function every time. An index of pods catches up only here, so ask again after a change.
        """
        if kind is Pod and self._unindexed:
            self._index_pods()
        indexes = self._indexes.setdefault(kind, {})
        if keys_of not in indexes:
            common = self._common_indexes.setdefault(kind, {})
            if keys_of not in common:
                index: ForkableIndex[H, str, K] = ForkableIndex()
                for key, obj in self.of(kind).items():
                    for under in keys_of(obj):
                        index.put(under, key, obj)
                common[keys_of] = index
            indexes[keys_of] = common[keys_of].fork()
        return indexes[keys_of]

    def set(self, kind: Kind, key: str, obj: KubeObject | None) -> KubeObject | None:
        """Store an object, or delete it with None. Returns the one that it replaces."""
        old: KubeObject | None = (self._by_kind.get(kind) or NOTHING).get(key)
        self._common_indexes.pop(kind, None)
        if obj is None:
            self._by_kind.discard(kind, key)
        else:
            self._by_kind.put(kind, key, obj)
        if kind is Pod and kind in self._indexes:
            # A simulated pod changes several times, and mostly nobody looks.
            self._unindexed[key] = self._unindexed.pop(key, old)
            if len(self._unindexed) > _MAX_UNINDEXED:
                self._index_pods()
        elif kind in self._indexes:
            self._reindex(kind, key, old, obj)
        if kind in self._logs:
            self._logs[kind].append((self._versions.get(kind), key))
        self._versions[kind] = object()
        return old

    def fork(self) -> "ObjectStore":
        self._index_pods()
        twin = ObjectStore()
        twin._by_kind, twin.log_length = self._by_kind.fork(), self.log_length
        twin._versions = self._versions.copy()
        twin._common_indexes = {
            kind: self._common_indexes.setdefault(kind, {}) for kind in self._by_kind
        }
        twin._logs = {kind: log.copy() for kind, log in self._logs.items()}
        twin._indexes = {
            kind: {keys_of: index.fork() for keys_of, index in indexes.items()}
            for kind, indexes in self._indexes.items()
        }
        return twin

    def _index_pods(self) -> None:
        pods, unindexed, self._unindexed = self.of(Pod), self._unindexed, {}
        for key, old in unindexed.items():
            self._reindex(Pod, key, old, pods.get(key))

    def _reindex(
        self, kind: Kind, key: str, old: KubeObject | None, new: KubeObject | None
    ) -> None:
        for keys_of, index in self._indexes[kind].items():
            for under in keys_of(old) if old else ():
                index.discard(under, key)
            for under in keys_of(new) if new else ():
                index.put(under, key, new)


def by_namespace(obj: KubeObject) -> tuple[str]:
    return (obj.namespace,)


def pvcs_of(pod: Pod, objects: ObjectStore) -> list[PersistentVolumeClaim]:
    """Those of the pod's PVCs that exist."""
    found = (objects.get(PersistentVolumeClaim, name, pod.namespace) for name in pod.pvc_names)
    return list(filter(None, found))


def controller_of(pod: Pod, objects: ObjectStore) -> Workload | ReplicationController | None:
    """The pod's controller, looked up by kind and name. The UID is not compared."""
    reference = pod.metadata.controller
    if reference is None or reference.kind not in KINDS:
        return None
    owner = objects.get(KINDS[reference.kind], reference.name, pod.namespace)
    return owner if isinstance(owner, Workload | ReplicationController) else None


def owner_of(objects: ObjectStore, key: WorkloadKey) -> Owner | None:
    """The workload itself, if it is of one of Kubernetes's own kinds and the input has it."""
    found = key.kind in TOP_KINDS and objects.get(KINDS[key.kind], key.name, key.namespace)
    return found if isinstance(found, Owner) else None
