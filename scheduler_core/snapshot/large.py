"""Content that is too large to hold as it is: a dump is many times what is kept of it."""

import io
import mmap
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from scheduler_core.snapshot.sniffing import HEAD_BYTES
from scheduler_core.snapshot.text import Content

FROM_BYTES = 2**20
CHUNK_BYTES = 2**20

Chunks = Callable[[], Iterator[bytes]]


class Large(NamedTuple):
    head: bytes
    chunks: Chunks
    """From the start, each time."""
    whole: Callable[[], Content]


def mapped(descriptor: int) -> Large:
    content = mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)

    def chunks() -> Iterator[bytes]:
        for start in range(0, len(content), CHUNK_BYTES):
            yield content[start : start + CHUNK_BYTES]
            release_pages(content)

    return Large(content[:HEAD_BYTES], chunks, lambda: content)


def release_pages(content: object) -> None:
    """Keeps a mapped file from counting as memory in use beside the objects made from it."""
    if isinstance(content, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        content.madvise(mmap.MADV_DONTNEED)


def repeatable(head: bytes, chunks: Chunks) -> Large:
    return Large(head, chunks, lambda: joined(chunks()))


def kept(chunks: Iterator[bytes]) -> bytes | Large:
    """What can be read only once. It may hold secrets, so it is packed in memory, not spooled."""
    start = bytearray()
    while len(start) < FROM_BYTES:
        if not (chunk := next(chunks, b"")):
            return bytes(start)
        start += chunk
    first = bytes(start)
    import zstandard

    pack = zstandard.ZstdCompressor(level=1).compress
    # zstandard cuts its result to size in place, which leaves holes in the heap; a copy does not.
    packed = [bytes(memoryview(pack(chunk))) for chunk in chain([first], chunks)]
    return repeatable(first[:HEAD_BYTES], lambda: map(zstandard.decompress, packed))


def joined(chunks: Iterable[bytes]) -> bytes:
    whole = io.BytesIO()
    whole.writelines(chunks)
    return whole.getvalue()
