"""Generated names and UIDs that look like an API server's."""

from datetime import datetime
from random import Random
from typing import TypeVar
from uuid import UUID

from msgspec.structs import replace

from scheduler_core.model.meta import KubeObject

K = TypeVar("K", bound=KubeObject)

# Kubernetes leaves vowels out of generated names, so that they spell no words.
_NAME_LETTERS = "bcdfghjklmnpqrstvwxz2456789"


class Names:
    def __init__(self, seed: int) -> None:
        self._random = Random(seed)

    def suffix(self, length: int = 5) -> str:
        return "".join(self._random.choices(_NAME_LETTERS, k=length))

    def stamped(self, obj: K, time: datetime) -> K:
        """The object with a new UID, as created at that time."""
        uid = str(UUID(int=self._random.getrandbits(128), version=4))
        created = time.replace(microsecond=0)
        return replace(obj, metadata=replace(obj.metadata, uid=uid, creation_timestamp=created))
