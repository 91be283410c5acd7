"""The header of kscheduler's binary formats: three magic bytes, then a version byte."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import msgspec
import zstandard

from scheduler_core.model.errors import InputError

HEADER_BYTES = 4


class BinaryFormat(NamedTuple):
    name: str
    magic: bytes
    version: int

    def frame(self, body: bytes) -> bytes:
        return self.magic + bytes([self.version]) + body

    @contextmanager
    def decoding(self, data: bytes) -> Iterator[bytes]:
        """Gives the body. Raises InputError for a bad header, or if decoding the body fails."""
        if not data.startswith(self.magic):
            raise InputError(f"this is not a kscheduler {self.name}")
        if (version := int.from_bytes(data[len(self.magic) : HEADER_BYTES])) > self.version:
            raise InputError(
                f"the {self.name} has format version {version}: upgrade kscheduler to read it"
            )
        try:
            yield data[HEADER_BYTES:]
        except (zstandard.ZstdError, msgspec.DecodeError, ValueError) as error:
            raise InputError(f"the {self.name} is damaged: {error}") from None
