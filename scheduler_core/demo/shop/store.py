"""The demo's stand-in for an API server: it stores objects and notifies watchers."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from random import Random
from typing import Any, TypeVar
from uuid import UUID

from msgspec.structs import replace

from scheduler_core.model.event import Event, EventSource
from scheduler_core.model.meta import KubeObject, ObjectMeta, ObjectReference, OwnerReference

K = TypeVar("K", bound=KubeObject)

Watcher = Callable[[KubeObject, bool], None]
"""Called on each write, with the object and whether it was deleted."""

# Kubernetes leaves vowels out of generated names, so that they spell no words.
_NAME_LETTERS = "bcdfghjklmnpqrstvwxz2456789"


class Store:
    def __init__(self, clock: Callable[[], datetime], seed: int) -> None:
        self.watchers: list[Watcher] = []
        self._clock = clock
        self._random = Random(seed)
        self._objects: dict[type[KubeObject], dict[str, Any]] = defaultdict(dict)

    @property
    def now(self) -> datetime:
        """In whole seconds, like every time stamp in an object."""
        return self._clock().replace(microsecond=0)

    def of(self, kind: type[K]) -> dict[str, K]:
        return self._objects[kind]

    def objects(self) -> list[KubeObject]:
        return [obj for by_key in self._objects.values() for obj in by_key.values()]

    def suffix(self, length: int = 5) -> str:
        return "".join(self._random.choices(_NAME_LETTERS, k=length))

    def uid(self) -> str:
        return str(UUID(int=self._random.getrandbits(128), version=4))

    def create(self, obj: K, owner: KubeObject | None = None) -> K:
        meta = replace(obj.metadata, uid=self.uid(), creation_timestamp=self.now)
        if owner:
            reference = OwnerReference(
                owner.kind, owner.name, owner.api_version, owner.metadata.uid, controller=True
            )
            meta = replace(meta, owner_references=(reference,))
        return self.put(replace(obj, metadata=meta))

    def put(self, obj: K) -> K:
        known = self._objects[type(obj)]
        if known.get(obj.key) != obj:
            known[obj.key] = obj
            for watcher in self.watchers:
                watcher(obj, False)
        return obj

    def delete(self, obj: KubeObject) -> None:
        last = self._objects[type(obj)].pop(obj.key)
        for watcher in self.watchers:
            watcher(last, True)

    def record_event(self, component: str, about: KubeObject, reason: str, message: str) -> None:
        event = Event(
            ObjectMeta(f"{about.name}.{self.suffix(16)}", namespace=about.namespace),
            ObjectReference(about.kind, about.namespace, about.name, about.metadata.uid),
            reason,
            message,
            self.now,
            count=1,
            source=EventSource(component),
        )
        self.create(event)

    def repeat_events(self) -> None:
        """The demo's problems are never fixed, so each Event happens again."""
        for event in list(self.of(Event).values()):
            self.put(replace(event, count=event.count + 1, last_timestamp=self.now))
