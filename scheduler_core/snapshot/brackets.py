"""Finding the outer brackets in JSON text, which is how it is split without being parsed.

A loop over the bytes would be far too slow, so NumPy works on whole blocks. A mask has one bit for
each byte of the block, packed into words of 64.
"""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from scheduler_core.model.errors import InputError
from scheduler_core.snapshot.text import TextBuffer

MAX_JSON_DEPTH = 1000

# A document's own brackets have depth 0, those of a List's `items` 1, and those of each item 2.
_ITEM_DEPTH = 2
# Blocks start small, as a log may end the scan early. The largest fits a processor's cache.
_FIRST_BLOCK_BYTES = 2**14
_MAX_BLOCK_BYTES = 2**19

Mask = NDArray[np.uint64]


def outer_brackets(text: TextBuffer, start: int) -> Iterator[tuple[int, int]]:
    """The offset and depth of each bracket that is no deeper than a List's items.

    It reads on as far as it is asked to. Raises InputError on reaching one that is too deep.
    """
    return chain.from_iterable(_Scanner().blocks(text, start))


class _Scanner:
    def __init__(self) -> None:
        self._depth = 0
        self._in_string = False
        self._escaped = False
        """Whether the last block ended with a backslash that escapes the next byte."""

    def blocks(self, text: TextBuffer, start: int) -> Iterator[Iterator[tuple[int, int]]]:
        size_bytes = min(_FIRST_BLOCK_BYTES, text.chunk_bytes)
        while text.read_to(start + 1):
            end = min(start + size_bytes, text.end)
            offsets, depths = self._scan(text.array(start, end))
            too_deep = np.flatnonzero(depths >= MAX_JSON_DEPTH)
            count = too_deep[0] if len(too_deep) else len(depths)
            yield zip((offsets[:count] + start).tolist(), depths[:count].tolist(), strict=True)
            if len(too_deep):
                raise InputError(f"is nested too deeply: the limit is {MAX_JSON_DEPTH:,} levels")
            start, size_bytes = end, min(2 * size_bytes, _MAX_BLOCK_BYTES, text.chunk_bytes)

    def _scan(self, block: NDArray[np.uint8]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        outside = ~self._strings(block)
        # In ASCII, square and curly brackets differ in this bit only.
        curly = block | 0x20
        opening, closing = (_mask(curly == ord(bracket)) & outside for bracket in "{}")
        opened, closed = np.bitwise_count(opening), np.bitwise_count(closing)
        change = np.subtract(opened, closed, dtype=np.intp)
        after = np.cumsum(change) + self._depth
        self._depth = int(after[-1])

        # Few words can hold a bracket that is wanted, and only those are looked at bit by bit.
        words = np.flatnonzero((after - opened <= _ITEM_DEPTH) | (after + closed > MAX_JSON_DEPTH))
        rows, offsets = _set_bits(opening | closing, words)
        opens = curly[offsets] == ord("{")
        in_other_words = after[words] - np.cumsum(change[words])
        depths = in_other_words[rows] + np.cumsum(np.where(opens, 1, -1)) - opens
        wanted = (depths <= _ITEM_DEPTH) | (depths >= MAX_JSON_DEPTH)
        return offsets[wanted], depths[wanted]

    def _strings(self, block: NDArray[np.uint8]) -> Mask:
        """The bytes that lie in a string: those with an odd number of quotes up to them."""
        quotes = block == ord('"')
        quotes[self._escaped_bytes(block)] = False
        odd = _mask(quotes)
        for shift in (1, 2, 4, 8, 16, 32):
            odd ^= odd << shift
        # So far each word has counted only its own quotes.
        flips = odd >= 1 << 63
        ends_in_string = np.logical_xor.accumulate(flips) ^ self._in_string
        self._in_string = bool(ends_in_string[-1])
        return odd ^ -(ends_in_string ^ flips).astype(np.uint64)

    def _escaped_bytes(self, block: NDArray[np.uint8]) -> NDArray[np.intp]:
        backslashes = np.flatnonzero(block == ord("\\"))
        if self._escaped:
            backslashes = np.append(-1, backslashes)
        follows_another = backslashes[1:] - backslashes[:-1] == 1
        if follows_another.any():
            # In a run of backslashes, only the first, third and so on escape the next byte.
            run_starts = np.where(np.append(False, follows_another), -1, backslashes)
            backslashes = backslashes[(backslashes - np.maximum.accumulate(run_starts)) % 2 == 0]
        self._escaped = len(backslashes) > 0 and backslashes[-1] == len(block) - 1
        return (backslashes[:-1] if self._escaped else backslashes) + 1


def _mask(flags: NDArray[np.bool]) -> Mask:
    packed = np.packbits(flags, bitorder="little")
    if len(packed) % 8:
        packed = np.append(packed, np.zeros(-len(packed) % 8, np.uint8))
    return packed.view("<u8")


def _set_bits(mask: Mask, words: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For each bit that is set in these words: which of them it is in, and its byte's offset."""
    bits = np.flatnonzero(np.unpackbits(mask[words].view(np.uint8), bitorder="little").view(bool))
    rows = bits >> 6
    return rows, words[rows] * 64 + (bits & 63)
