"""Recorded and reconstructed explanations, and replaying stored ones."""

import msgspec
import pytest

from scheduler_core import Explainer, build_engine, to_json
from scheduler_core.explain import ExplanationContext
from scheduler_core.framework.plugin import Permit
from scheduler_core.framework.results import Rejected
from scheduler_core.framework.trace import decode_trace, encode_trace
from scheduler_core.simulate import simulate
from tests.support.build import NOW, engine_of, node, pod, state_of
from tests.support.builders.explain import BIG_AND_SMALL, CPU, filler, notes, web


class Doorman(Permit):
    def permit(self, cycle, node, waiting):
        raise Rejected("not on the list")


def recorded(*manifests, engine=None):
    """Each attempt of a simulation, replayed from its trace on the state of its revision."""
    state, engine = state_of(*manifests), engine or build_engine()
    run = simulate(state, engine, NOW, traced=True)
    replays = []
    for trace in run.sandbox.traces:
        decision = decode_trace(*trace)
        for change in run.journal[state.revision : decision.moment.revision]:
            state.apply(change)
        replays.append(Explainer(state.fork(), engine, NOW).replay(decision, "recorded"))
    return run, replays


def stored(explanation):
    return decode_trace(encode_trace(explanation.decision), explanation.decision.nodes)


def test_a_replay_has_the_details_of_its_moment():
    _, (first, second) = recorded(*BIG_AND_SMALL, web(), pod("late", requests={"cpu": "8"}))
    assert first.verdict.startswith("default/web is on big: it scores highest")
    assert (first.context.basis, first.context.notes) == ("recorded", ())
    assert [step.result for step in first.decision.steps] == ["bound to big"]
    assert "CPU 1 of 8" in to_json(first)["nodes"][0]["scoreInputs"]["NodeResourcesFit"]
    assert "7 of 8 free; default/web holds" in second.report(0).blockers[0].detail


def test_a_replay_keeps_the_choice_that_sampling_made():
    nodes = [node(f"n{i:03}") for i in range(150)]
    engine = engine_of(percentageOfNodesToScore=1)
    run, (replay,) = recorded(*nodes, node("zz", cpu="64", memory="64Gi"), web(), engine=engine)
    assert replay.context.bound_to == replay.decision.node == run.placements["default/web"] != "zz"
    assert "a sample of 100 of the 151 nodes that fit" in replay.verdict
    assert replay.why_not("zz") == "zz fits, but was not in the sample of nodes that were scored."


def test_a_pod_that_was_refused_its_node_is_not_said_to_be_on_it():
    profiles = [{"plugins": {"permit": {"enabled": [{"name": "Doorman"}]}}}]
    run, replays = recorded(node("n1"), web(), engine=engine_of([Doorman], profiles=profiles))
    assert run.unschedulable == {"default/web": "not on the list"}
    assert replays[0].context.bound_to is None
    assert replays[0].verdict == (
        "default/web fits on n1, but was not bound: Doorman at Permit, rejected: not on the list."
    )


def test_a_replay_under_other_rules_does_not_rewrite_what_was_decided():
    state = state_of(node("n1"), filler("a", "n1"), web())
    then = Explainer(state, build_engine(), NOW).explain("default/web")
    lax = engine_of(profiles=[{"plugins": {"filter": {"disabled": [{"name": "*"}]}}}])
    assert Explainer(state, lax, NOW).replay(stored(then), "recorded").verdict == then.verdict


def test_a_reconstruction_does_not_blame_later_changes():
    explainer = Explainer(state_of(*BIG_AND_SMALL, web()), build_engine(), NOW)
    explanation = explainer.reconstruct("default/web", "small")
    assert "is on small, which ranks 2 of the 2 nodes that fit: by our count" in explanation.verdict
    assert notes(explanation, "disagreement") == [
        "Its node is not our best. Likely causes: the scheduler saw changes in another order than "
        "we did; or the cluster's scheduler has another config or version."
    ]
    again = explainer.replay(stored(explanation), "reconstructed", bound_to="small")
    assert to_json(again) == to_json(explanation)


def test_a_reconstruction_does_not_call_an_unscored_node_a_tie():
    state = state_of(*BIG_AND_SMALL, web(status={"nominatedNodeName": "small"}))
    verdict = Explainer(state, build_engine(), NOW).reconstruct("default/web", "big").verdict
    assert verdict.endswith("but by our count it would go to its nominated node, small.")


@pytest.mark.parametrize("name", ["web", "other"])
def test_an_estimate_replays_and_its_context_can_be_stored(name):
    state = state_of(*BIG_AND_SMALL, web(on="small"), pod("other", requests=CPU))
    explainer = Explainer(state, build_engine(), NOW)
    explanation = explainer.explain(f"default/{name}")
    assert to_json(explainer.replay(stored(explanation), "estimated")) == to_json(explanation)
    context = explanation.context
    assert msgspec.json.decode(msgspec.json.encode(context), type=ExplanationContext) == context
