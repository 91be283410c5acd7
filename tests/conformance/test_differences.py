"""The comparison must notice every way in which an answer can be wrong."""

import copy

import pytest

from tests.conformance.differences import difference
from tests.conformance.messages import meaningful
from tests.conformance.recording import Answer

NODES = {"a", "b", "c"}


def accepted(name, score):
    scores = {"Fit": score, "Skipped": 0}
    return {"name": name, "feasible": True, "blockers": [], "scores": scores, "total": score}


def rejected(name, detail="needs 3, 1 free"):
    blockers = [{"plugin": "Fit", "reason": "Insufficient cpu", "detail": detail}]
    return {"name": name, "feasible": False, "blockers": blockers, "scores": {}, "total": None}


FITS = (
    Answer("fits", ["a", "b"], {"a": {"Fit": 90}, "b": {"Fit": 40}}),
    {"outcome": "fits", "node": "a", "boundTo": None, "message": "", "preemption": None}
    | {"nodes": [accepted("a", 90), accepted("b", 40), rejected("c")]},
)
EVICTION = {"node": "a", "victims": ["ns/x", "ns/y"]}
PREEMPTS = (
    Answer("preempts", message="0/3", preemption=EVICTION),
    {"outcome": "preempts", "node": None, "boundTo": None, "message": "0/3"}
    | {"preemption": EVICTION, "nodes": [rejected("a"), rejected("b"), rejected("c")]},
)
FAILS = (
    Answer("error", message="extender failed"),
    PREEMPTS[1] | {"outcome": "unschedulable", "message": "extender failed", "preemption": None},
)


def with_node(node):
    return {"nodes": [node if old["name"] == node["name"] else old for old in FITS[1]["nodes"]]}


WRONG = {
    "outcome": (FITS, {"outcome": "gated"}, "outcome"),
    "bound": (FITS, {"boundTo": "a"}, "boundTo"),
    "a node left out": (FITS, {"nodes": FITS[1]["nodes"][:2]}, "not every node"),
    "a stray message": (FITS, {"message": "0/3"}, "has a message"),
    "a node too many": (FITS, with_node(accepted("c", 1)), "wrongly accepted ['c']"),
    "a node too few": (FITS, with_node(rejected("b")), "wrongly rejected ['b']"),
    "a score off by one": (FITS, with_node(accepted("b", 41)), "scores on b"),
    "second best": (FITS, {"node": "b"}, "choice"),
    "total": (FITS, with_node(accepted("b", 40) | {"total": 41}), "total"),
    "no blocker": (FITS, with_node(rejected("c") | {"blockers": []}), "needs blockers"),
    "no detail": (FITS, with_node(rejected("c", detail="")), "no detail"),
    "message": (PREEMPTS, {"message": "0/3."}, "message"),
    "victims": (PREEMPTS, {"preemption": EVICTION | {"victims": ["ns/x"]}}, "preemption"),
    "candidate": (PREEMPTS, {"preemption": EVICTION | {"node": "b"}}, "preemption"),
    "error text": (FAILS, {"message": "something else"}, "message"),
}


@pytest.mark.parametrize(("case", "change", "complaint"), WRONG.values(), ids=WRONG)
def test_one_wrong_field_is_a_difference(case, change, complaint):
    want, got = copy.deepcopy(case)
    assert difference(want, got, NODES, None) is None
    assert complaint in difference(want, got | change, NODES, None)


def test_a_nominated_node_that_fits_must_be_chosen_whatever_the_scores():
    want, got = Answer("fits", ["b"]), FITS[1]
    assert difference(want, got | {"node": "b"}, NODES, "b") is None
    assert "choice" in difference(want, got, NODES, "b")


def test_only_the_cel_librarys_own_words_are_ignored():
    text = "claim ns/{}: selector #0: CEL runtime error: {}"
    assert meaningful(text.format("a", "no such key")) == meaningful(text.format("a", "KeyError"))
    assert meaningful(text.format("a", "no such key")) != meaningful(
        text.format("b", "no such key")
    )


def test_a_half_disabled_plugin_must_still_be_the_same_plugin():
    theirs = 'running "A" filter plugin: error reading "PreFilterA" from cycleState: not found'
    ours = 'running "{}" filter plugin: its preFilter is disabled in the profile'
    assert meaningful(ours.format("A")) == meaningful(theirs) != meaningful(ours.format("B"))
