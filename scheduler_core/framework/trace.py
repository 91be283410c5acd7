"""The stored form of a Decision: compressed columns, to be kept beside a shared node list."""

import threading
from datetime import datetime

import msgspec
import numpy as np
import zstandard

from scheduler_core.framework.decision import Decision, PickedBy, PluginEvent, ScoreColumn
from scheduler_core.framework.results import Blocker, Cause, PluginReport, Preemption, Stage
from scheduler_core.model.errors import InputError
from scheduler_core.model.framing import BinaryFormat
from scheduler_core.state import Moment
from scheduler_core.state.arrays import Ints, Mask, highest, holds_one_value, lowest
from scheduler_core.versions.kubernetes import BEFORE_VERSIONS, KubernetesVersion
from scheduler_core.versions.quirks import Quirk

_FORMAT = BinaryFormat("trace", b"KST", 1)
_LONG_COLUMN_BYTES = 1000
_END_OF_BLOCK = zstandard.COMPRESSOBJ_FLUSH_BLOCK
_per_thread = threading.local()


class _Blocker(msgspec.Struct, array_like=True):
    plugin: str
    stage: Stage
    cause: Cause
    facts: list[str]
    nodes: bytes


class _Column(msgspec.Struct, array_like=True):
    plugin: str
    weight: int
    purpose: str
    dtype: str
    values: bytes
    """One value stands for all, if all are equal."""


class _Trace(msgspec.Struct, array_like=True):
    """Fields are stored by position: add new ones at the end, with a default."""

    pod: str
    pod_uid: str
    node_count: int
    time: datetime
    moment: Moment
    profile: str
    config: str
    seed: int
    engine_version: str
    feasible: bytes
    scored: bytes
    filters: tuple[str, ...]
    blockers: list[_Blocker]
    unchecked: tuple[str, ...]
    scores: list[_Column]
    node: str | None
    picked_by: PickedBy
    post_filter_message: str
    preemption: Preemption | None
    quirks: list[str]
    steps: list[PluginEvent]
    durations: dict[str, float] = {}
    reports: list[PluginReport] = []
    kubernetes: KubernetesVersion = BEFORE_VERSIONS
    repeated_reason: str = ""


_SAME_IN_BOTH = [
    name
    for name in _Trace.__struct_fields__
    if name not in ("node_count", "feasible", "scored", "blockers", "scores", "quirks")
]


def encode_trace(decision: Decision) -> bytes:
    trace = _Trace(
        node_count=len(decision.nodes),
        feasible=_pack(decision.feasible),
        scored=_pack(_scored(decision)),
        blockers=[
            _Blocker(b.plugin, b.stage, b.cause, [str(fact) for fact in b.facts], _pack(b.nodes))
            for b in decision.blockers
        ],
        scores=[_pack_column(column) for column in decision.scores],
        quirks=sorted(quirk.name for quirk in decision.quirks),
        **{name: getattr(decision, name) for name in _SAME_IN_BOTH},
    )
    return _FORMAT.frame(_compressed(trace))


def decode_trace(data: bytes, nodes: tuple[str, ...]) -> Decision:
    """The decision, without the details that need the state of its moment."""
    with _FORMAT.decoding(data) as body:
        trace = msgspec.msgpack.decode(zstandard.decompress(body), type=_Trace)
    count = trace.node_count
    if count != len(nodes):
        raise InputError(f"the trace covers {count} nodes, but its node list has {len(nodes)}")
    scored = np.flatnonzero(_unpack(trace.scored, count))
    return Decision(
        nodes=nodes,
        feasible=_unpack(trace.feasible, count),
        scored=scored,
        blockers=[
            Blocker(b.cause, _unpack(b.nodes, count), tuple(b.facts), None, b.plugin, b.stage)
            for b in trace.blockers
        ],
        scores=[
            ScoreColumn(c.plugin, c.weight, _unpack_values(c, len(scored)), c.purpose)
            for c in trace.scores
        ],
        quirks=frozenset(quirk for quirk in Quirk if quirk.name in trace.quirks),
        **{name: getattr(trace, name) for name in _SAME_IN_BOTH},
    )


def _compressed(trace: _Trace) -> bytes:
    """Plugins' scores have little in common, so a long column starts a block with its own codes."""
    if not hasattr(_per_thread, "compressor"):
        _per_thread.compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
    whole = msgspec.msgpack.encode(trace)
    stream, blocks, start = _per_thread.compressor.compressobj(len(whole)), list[bytes](), 0
    for column in trace.scores:
        if len(column.values) >= _LONG_COLUMN_BYTES:
            end = whole.index(column.values, start)
            blocks += stream.compress(whole[start:end]), stream.flush(_END_OF_BLOCK)
            start = end
    return b"".join([*blocks, stream.compress(whole[start:]), stream.flush()])


def _scored(decision: Decision) -> Mask:
    if len(decision.scored) == np.count_nonzero(decision.feasible):
        return decision.feasible
    scored = np.zeros(len(decision.nodes), dtype=bool)
    scored[decision.scored] = True
    return scored


def _pack(mask: Mask) -> bytes:
    return np.packbits(mask).tobytes()


def _unpack(packed: bytes, count: int) -> Mask:
    return np.unpackbits(np.frombuffer(packed, dtype=np.uint8), count=count).astype(bool)


def _pack_column(column: ScoreColumn) -> _Column:
    values = column.values[:1] if holds_one_value(column.values) else column.values
    least, most = (lowest(values), highest(values)) if len(values) else (0, 0)
    # Only an extender's scores can leave the range of a byte.
    dtype = "u1" if least >= 0 and most <= 255 else "<i8"
    packed = (values[:1] if least == most else values).astype(dtype).tobytes()
    return _Column(column.plugin, column.weight, column.purpose, dtype, packed)


def _unpack_values(column: _Column, count: int) -> Ints:
    values = np.frombuffer(column.values, dtype=column.dtype).astype(np.int64)
    return np.broadcast_to(values, count)
