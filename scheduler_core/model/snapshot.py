"""Snapshot: a cluster's objects at one moment, from a dump or from an API server."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeVar

from scheduler_core.model.control_plane import control_plane_of
from scheduler_core.model.meta import KubeObject, ObjectMeta
from scheduler_core.model.text import listed

K = TypeVar("K", bound=KubeObject)


@dataclass(frozen=True)
class Snapshot:
    """Objects with the API server's defaults applied, and what is known about their source."""

    objects: list[KubeObject]
    listed_kinds: frozenset[str] = frozenset()
    """Kinds that the source covers, even if it had none of them: "none" is not "not fetched"."""
    skipped_kinds: dict[str, int] = field(default_factory=dict)
    """How many objects were skipped, by kind."""
    skipped_files: int = 0
    """Files in a folder or archive that held no Kubernetes objects."""
    warnings: tuple[str, ...] = ()
    """What a reader should know about the source, a sentence each."""
    taken_at: datetime | None = None
    """When the source was read from the cluster, or else the newest time stamp in it."""

    @property
    def server_version(self) -> str:
        return control_plane_of(self.objects).server_version

    def of(self, kind: type[K]) -> Iterator[K]:
        return (obj for obj in self.objects if isinstance(obj, kind))


class Unread(KubeObject, frozen=True):
    """A marker for an undecodable object, or for a kind that is forbidden or was not stored."""

    api_version = "kscheduler/v1"
    plural = "unread"
    add_on = True

    of_kind: str
    problem: str
    """A clause, such as "kscheduler may not list nodes"."""
    object_key: str = ""
    """Empty for the whole kind."""
    except_in: tuple[str, ...] = ()
    """The namespaces in which the kind could be read."""
    only_late: bool = False
    """Whether the kind cannot be watched but is polled, so that changes arrive late."""

    @classmethod
    def forbidden(cls, model: type[KubeObject], except_in: tuple[str, ...] = ()) -> "Unread":
        where = f" outside {listed(except_in)}" if except_in else ""
        problem = f"kscheduler may not list {model.plural}{where}"
        return cls(ObjectMeta(model.__name__), model.__name__, problem, except_in=except_in)

    @classmethod
    def unwatched(cls, model: type[KubeObject]) -> "Unread":
        problem = f"kscheduler may not watch {model.plural}, so it hears of their changes late"
        return cls(ObjectMeta(model.__name__), model.__name__, problem, only_late=True)

    @classmethod
    def half_served(cls, model: type[KubeObject]) -> "Unread":
        problem = f"kscheduler has no watch on {model.plural}, which not every API server serves"
        return cls(ObjectMeta(model.__name__), model.__name__, problem)

    @classmethod
    def failing(cls, model: type[KubeObject]) -> "Unread":
        problem = f"the API server has not answered a request for {model.plural}"
        return cls(ObjectMeta(model.__name__), model.__name__, problem)

    @classmethod
    def not_stored(cls, model: type[KubeObject]) -> "Unread":
        problem = f"this snapshot was stored before kscheduler kept {model.__name__}s"
        return cls(ObjectMeta(model.__name__), model.__name__, problem)

    @classmethod
    def not_fetched(cls, model: type[KubeObject]) -> "Unread":
        problem = f"the dump was made without {model.plural}"
        return cls(ObjectMeta(model.__name__), model.__name__, problem)

    @classmethod
    def undecodable(cls, model: type[KubeObject], key: str, error: Exception) -> "Unread":
        kind = model.__name__
        return cls(ObjectMeta(f"{kind}/{key}"), kind, f"kscheduler cannot read {error}", key)

    def reaches(self, namespace: str) -> bool:
        """For a namespaced kind: whether something in this namespace may be unread."""
        if self.object_key:
            return self.object_key.startswith(f"{namespace}/")
        return namespace not in self.except_in
