"""Rollups: usage samples summarized as one histogram for each container of each workload."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np
import zstandard

from scheduler_core.model.framing import BinaryFormat
from scheduler_core.model.quantity import CPU, MEMORY
from scheduler_core.state.arrays import Ints

MEASURED = CPU, MEMORY
DAY_SECONDS = 86_400

_FORMAT = BinaryFormat("usage rollup", b"KSU", 1)
# These are part of the format. Each bucket ends 4% above the last, from 1m and from 1Mi.
_BUCKETS = 512
_GROWTH = 1.04 ** np.arange(_BUCKETS)
_EDGES = np.floor(_GROWTH), np.floor(_GROWTH * 2**20)
_DAYS = 2**22


class WorkloadContainer(NamedTuple):
    """A container of a workload. Its samples come from all of the workload's pods."""

    namespace: str
    kind: str
    name: str
    container: str


class _Cells(NamedTuple):
    """A sparse table. `codes` holds each cell's `row * width + column`, in ascending order."""

    codes: Ints
    values: Ints


@dataclass(frozen=True)
class Rollup:
    """Usage histograms. Each array has one entry for each of `containers`, which is sorted."""

    containers: list[WorkloadContainer]
    first: Ints
    last: Ints
    """Unix times."""
    peaks: tuple[Ints, ...]
    histograms: tuple[_Cells, ...]
    """Like `peaks`, one for each of MEASURED."""
    days: _Cells
    """For each day, a bit for each hour that has a sample."""

    def samples(self) -> Ints:
        cells = self.histograms[0]
        return self._by_row(cells.codes // _BUCKETS, cells.values)

    def hours(self) -> Ints:
        """How many hours have a sample. A few seconds around a full hour count as one hour."""
        bits = sum((self.days.values >> hour) & 1 for hour in range(24))
        marked = self._by_row(self.days.codes // _DAYS, np.asarray(bits))
        hours: Ints = np.minimum(marked, (self.last - self.first + 1800) // 3600 + 1)
        return hours

    def percentile(self, resource: str, percent: float) -> Ints:
        """An estimate that is never below the true percentile, and at most 4% above it."""
        index = MEASURED.index(resource)
        cells, samples = self.histograms[index], self.samples()
        wanted = np.cumsum(samples) - samples + np.maximum(np.ceil(samples * percent / 100), 1)
        buckets = cells.codes[np.searchsorted(np.cumsum(cells.values), wanted)] % _BUCKETS
        edges = np.where(buckets == _BUCKETS - 1, np.inf, _EDGES[index][buckets])
        amounts: Ints = np.minimum(edges, self.peaks[index]).astype(np.int64)
        return amounts

    def _by_row(self, rows: Ints, values: Ints) -> Ints:
        return np.bincount(rows, values, len(self.containers)).astype(np.int64)


def roll_up(
    containers: Sequence[WorkloadContainer], rows: Ints, seconds: Ints, *amounts: Ints
) -> Rollup:
    """A sample is an index into `containers`, a Unix time, and an amount for each of MEASURED."""
    used = sorted({containers[row] for row in np.unique(rows).tolist()})
    rows = _places(containers, used)[rows]
    histograms = []
    for edges, amount in zip(_EDGES, amounts, strict=True):
        buckets = np.minimum(np.searchsorted(edges, amount), _BUCKETS - 1)
        histograms.append(_combined(rows * _BUCKETS + buckets, np.ones_like(rows), np.add))
    days, hours = np.divmod(seconds // 3600, 24)
    return Rollup(
        used,
        _combined(rows, seconds, np.minimum).values,
        _combined(rows, seconds, np.maximum).values,
        tuple(_combined(rows, amount, np.maximum).values for amount in amounts),
        tuple(histograms),
        _combined(rows * _DAYS + days, 1 << hours, np.bitwise_or),
    )


def merged(parts: Sequence[Rollup]) -> Rollup:
    """One rollup of all the parts' samples."""
    if not parts:
        nothing = np.zeros(0, dtype=np.int64)
        return roll_up([], nothing, nothing, nothing, nothing)
    containers = sorted({one for part in parts for one in part.containers})
    places = [_places(part.containers, containers) for part in parts]

    def column(each: list[Ints], how: np.ufunc) -> Ints:
        return _combined(np.concatenate(places), np.concatenate(each), how).values

    def table(each: list[_Cells], width: int, how: np.ufunc) -> _Cells:
        codes = [
            rows[cells.codes // width] * width + cells.codes % width
            for rows, cells in zip(places, each, strict=True)
        ]
        return _combined(np.concatenate(codes), np.concatenate([c.values for c in each]), how)

    resources = range(len(MEASURED))
    return Rollup(
        containers,
        column([part.first for part in parts], np.minimum),
        column([part.last for part in parts], np.maximum),
        tuple(column([part.peaks[r] for part in parts], np.maximum) for r in resources),
        tuple(table([part.histograms[r] for part in parts], _BUCKETS, np.add) for r in resources),
        table([part.days for part in parts], _DAYS, np.bitwise_or),
    )


class _Stored(msgspec.Struct, array_like=True):
    containers: list[WorkloadContainer]
    columns: list[bytes]
    """Arrays of little-endian 64-bit integers. Codes are delta-encoded."""


def encode_rollup(rollup: Rollup) -> bytes:
    columns = [rollup.first, rollup.last, *rollup.peaks]
    for cells in (*rollup.histograms, rollup.days):
        columns += np.diff(cells.codes, prepend=0), cells.values
    stored = _Stored(rollup.containers, [column.astype("<i8").tobytes() for column in columns])
    return _FORMAT.frame(zstandard.compress(msgspec.msgpack.encode(stored)))


def decode_rollup(data: bytes) -> Rollup:
    """Raises InputError."""
    with _FORMAT.decoding(data) as body:
        stored = msgspec.msgpack.decode(zstandard.decompress(body), type=_Stored)
        first, last, cpu, memory, *rest = (np.frombuffer(c, "<i8") for c in stored.columns)
        pairs = zip(rest[::2], rest[1::2], strict=True)
        *histograms, days = (_Cells(np.cumsum(steps), values) for steps, values in pairs)
    return Rollup(stored.containers, first, last, (cpu, memory), tuple(histograms), days)


def _places(some: Sequence[WorkloadContainer], among: list[WorkloadContainer]) -> Ints:
    row = {each: row for row, each in enumerate(among)}
    return np.array([row.get(each, -1) for each in some], dtype=np.int64)


def _combined(codes: Ints, values: Ints, how: np.ufunc) -> _Cells:
    # A stable sort merges runs that are in order already, as each part of a merge is.
    order = np.argsort(codes, kind="stable")
    codes = codes[order]
    starts = np.flatnonzero(np.diff(codes, prepend=-1))
    return _Cells(codes[starts], how.reduceat(values[order], starts))
