"""A decision survives being stored, also by an earlier release."""

import dataclasses
from pathlib import Path

import msgspec
import numpy as np
import pytest

from scheduler_core import InputError
from scheduler_core.framework.decision import ScoreColumn
from scheduler_core.framework.trace import decode_trace, encode_trace
from scheduler_core.versions.quirks import Quirk
from tests.support.build import NOW, node, pod
from tests.support.rig import Rig

NAMES = ("n1", "n2", "n3")
# Written by format version 1 from the attempts below. Never write them again.
STORED = Path(__file__).parent / "traces"


def attempts():
    rig = Rig(
        node("n1"),
        node("n2", cpu="2"),
        node("n3", taints=[{"key": "gpu", "effect": "NoSchedule"}]),
        pod("fits", requests={"cpu": "1"}, priority=1),
        pod("huge", requests={"cpu": "9"}),
        pod("gated", schedulingGates=[{"name": "budget"}]),
        seed=7,
    )
    rig.run().put(pod("preempts", requests={"cpu": "4"}, priority=5)).run()
    return {name: rig.attempts(name)[0].decision for name in ("fits", "huge", "gated", "preempts")}


def plain(value):
    if dataclasses.is_dataclass(value):
        fields = {f.name: plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
        # Facts are stored as the text that they show as.
        return fields | ({"facts": value.caption} if "facts" in fields else {})
    if isinstance(value, ScoreColumn):
        return plain(list(msgspec.structs.astuple(value)))
    if isinstance(value, list):
        return [plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray) else value


def stored(name):
    return (STORED / f"{name}.v1").read_bytes()


def test_every_field_survives():
    decisions = attempts()
    decisions["fits"].scores.append(ScoreColumn("Extender", 2, np.array([-10, 70_000])))
    decisions["fits"].quirks = frozenset(Quirk)
    for decision in decisions.values():
        assert plain(decode_trace(encode_trace(decision), NAMES)) == plain(decision)


def test_a_decision_in_an_empty_cluster_survives():
    decision = Rig(pod("web")).run().results[0].decision
    assert decode_trace(encode_trace(decision), ()).message == "no nodes available to schedule pods"


def test_version_1_still_reads():
    fits, huge, preempts = (decode_trace(stored(n), NAMES) for n in ("fits", "huge", "preempts"))
    assert (fits.pod, fits.time, fits.seed, fits.node) == ("default/fits", NOW, 7, "n1")
    assert (fits.feasible.tolist(), fits.totals.tolist()) == ([True, True, False], [473, 448])
    assert fits.steps[-1].result == "bound to n1"
    assert huge.message.startswith(
        "0/3 nodes are available: 1 node(s) had untolerated taint(s), 2 Insufficient cpu."
    )
    assert (preempts.outcome, preempts.moment.revision) == ("preempts", 2)
    assert [victim.pod for victim in preempts.preemption.chosen.victims] == ["default/fits"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda data: data[:3] + bytes([data[3] + 1]) + data[4:], "upgrade kscheduler"),
        (lambda data: b"", "not a kscheduler trace"),
        (lambda data: b"{}" + data, "not a kscheduler trace"),
        (lambda data: data[:-20], "damaged"),
    ],
)
def test_a_trace_that_cannot_be_read_says_why(change, words):
    with pytest.raises(InputError, match=words):
        decode_trace(change(stored("fits")), NAMES)


def test_a_trace_needs_its_own_node_list():
    with pytest.raises(InputError, match="covers 3 nodes, but its node list has 2"):
        decode_trace(stored("fits"), NAMES[:2])


def test_no_flipped_byte_gives_a_crash_or_another_decision():
    decision = attempts()["fits"]
    data, refused = encode_trace(decision), 0
    for at in range(4, len(data)):
        try:
            read = decode_trace(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :], NAMES)
        except InputError:
            refused += 1
        else:
            assert plain(read) == plain(decision)
    assert refused
