"""A cluster at one moment, however it was obtained."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeVar

from scheduler_core.model.meta import KubeObject

K = TypeVar("K", bound=KubeObject)


@dataclass(frozen=True)
class Snapshot:
    """Objects with the API server's defaults applied, and what is known about their source."""

    objects: list[KubeObject]
    listed_kinds: frozenset[str] = frozenset()
    """Kinds that the source covers, even if it had none of them: "none" is not "not fetched"."""
    skipped_kinds: dict[str, int] = field(default_factory=dict)
    """How many objects were passed over, by kind."""
    skipped_files: int = 0
    """Files in a folder or archive that held no Kubernetes objects."""
    warnings: tuple[str, ...] = ()
    """What a reader should know about the source, a sentence each."""
    server_version: str = ""
    taken_at: datetime | None = None
    """When the source was read from the cluster, or else the newest time stamp in it."""

    def of(self, kind: type[K]) -> Iterator[K]:
        return (obj for obj in self.objects if isinstance(obj, kind))
