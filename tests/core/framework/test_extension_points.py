"""Each extension point runs in its turn, and a fault at any of them costs one attempt."""

import numpy as np
import pytest

from scheduler_core import to_json
from scheduler_core.framework.trace import decode_trace, encode_trace
from scheduler_core.plugin_api import (
    Blocker,
    Candidate,
    Cause,
    Filter,
    NodeFilter,
    NodeScore,
    PostFilter,
    Preemption,
    Rejected,
    Remedy,
    Reserve,
    Score,
    Scores,
    Victim,
    Wait,
    scale_to_highest,
)
from tests.support.build import NOW, explain, node, object_of, pod, state_of
from tests.support.rig import Rig, engine_with, everywhere, plugin_of, raising

NODES = node("n1"), node("n2")
NO = Cause("not here")
HOOKS = """pre_enqueue sort_key pre_filter rule_out add_pods remove_pods filter post_filter
pre_score score normalize reserve unreserve permit pre_bind bind post_bind""".split()  # noqa: SIM905


def recording(calls, **hooks):
    base = everywhere(**hooks)

    def spy(name):
        return lambda *args: calls.append(name) or getattr(base, name)(*args)

    return plugin_of(base, **{name: spy(name) for name in HOOKS})


def decide(plugin, *manifests):
    state = state_of(*NODES, *manifests)
    return engine_with(plugin).decide(state, object_of(pod("web", priority=5)), NOW)


def test_a_bound_pod_passes_every_point_in_order():
    calls = []
    rig = Rig(*NODES, pod("web"), plugins=[recording(calls)]).run()
    assert " ".join(calls) == (
        "sort_key pre_enqueue pre_filter rule_out filter pre_score score normalize "
        "reserve permit pre_bind bind post_bind"
    )
    assert rig.steps("web") == [
        ("Reserve", "Mine", "done"),
        ("Permit", "Mine", "allowed"),
        ("PreBind", "Mine", "done"),
        ("Bind", "DefaultBinder", f"bound to {rig.node_of('web')}"),
        ("PostBind", "Mine", "done"),
    ]


def test_a_pod_that_fits_nowhere_goes_to_post_filter_and_no_further():
    calls = []
    plugin = recording(calls, post_filter=lambda *_: Remedy("nor can I help"))
    rig = Rig(*NODES, pod("web", requests={"cpu": "9"}), plugins=[plugin]).run()
    assert " ".join(calls) == "sort_key pre_enqueue pre_filter rule_out filter post_filter"
    assert rig.results[0].message.endswith("scheduling., nor can I help")


def test_the_only_feasible_node_is_not_scored():
    calls = []
    rig = Rig(node("n1"), pod("web"), plugins=[recording(calls)]).run()
    assert rig.bound == ["web"]
    assert not {"pre_score", "score"} & set(calls)


@pytest.mark.parametrize(("pre", "skipped"), [("pre_filter", "filter"), ("pre_score", "score")])
def test_none_from_a_pre_point_skips_the_plugin(pre, skipped):
    calls = []
    assert decide(recording(calls, **{pre: lambda *_: None})).node
    assert pre in calls
    assert skipped not in calls


def test_pre_filter_can_turn_the_pod_away_or_shortlist_nodes():
    refusing = everywhere(pre_filter=raising(Rejected("no licence")))
    assert decide(refusing).message.startswith("0/2 nodes are available: no licence.")
    picky = everywhere(rule_out=lambda self, cycle, data: Blocker(NO, cycle.nodes.named(["n1"])))
    decision = decide(picky)
    assert decision.node == "n2"
    assert decision.blockers[0].cause.reason == "node(s) didn't satisfy plugin(s) [Mine]"


def test_scores_are_normalised_over_feasible_nodes_and_then_weighted():
    plugin = plugin_of(
        Score,
        score=lambda *_: Scores(np.array([1, 4, 1000])),
        normalize=lambda self, cycle, raw: scale_to_highest(raw),
    )
    sets = {"score": {"enabled": [{"name": "Mine", "weight": 7}], "disabled": [{"name": "*"}]}}
    engine = engine_with(plugin, profile={"plugins": sets})
    state = state_of(*NODES, node("n3", unschedulable=True))
    assert engine.decide(state, object_of(pod("web")), NOW).totals.tolist() == [175, 700]


class AtMostOnePod(NodeFilter):
    def filter_node(self, cycle, view):
        if view.pods:
            raise Rejected("taken", f"{view.pods[0].name} is here", unresolvable=False)


def test_preemption_sees_a_filter_through_remove_pod():
    decision = decide(AtMostOnePod, pod("low", on="n1"), pod("high", on="n2", priority=9))
    assert [victim.pod for victim in decision.preemption.chosen.victims] == ["default/low"]
    assert decision.blockers[0].describe(1) == "high is here"


@pytest.mark.parametrize(("priority", "feasible"), [(5, [False, True]), (4, [True, True])])
def test_a_nominated_pod_counts_through_add_pod_unless_it_is_outranked(priority, feasible):
    other = pod("other", priority=priority, status={"nominatedNodeName": "n1"})
    assert decide(AtMostOnePod, other).feasible.tolist() == feasible


def test_a_one_node_score_appears_with_its_facts():
    plugin = plugin_of(NodeScore, score_node=lambda s, c, v: (50 * len(v.pods), v.node.name))
    column = decide(plugin, pod("old", on="n2")).scores[-1]
    assert (column.plugin, column.values.tolist(), column.describe(1)) == ("Mine", [0, 50], "n2")


def test_unreserve_runs_backwards_for_all_even_if_one_raises():
    calls = []

    def reserver(name, error=None, late_error=None):
        def hook(word, error):
            def run(*_):
                calls.append(f"{word} {name}")
                if error:
                    raise error

            return run

        return plugin_of(
            Reserve, name=name, reserve=hook("do", error), unreserve=hook("undo", late_error)
        )

    plugins = [reserver("A"), reserver("B", Rejected("no"), OSError()), reserver("C")]
    rig = Rig(*NODES, pod("web"), plugins=plugins).run()
    assert calls == ["do A", "do B", "undo C", "undo B", "undo A"]
    assert (rig.results[0].refusal, rig.results[0].errored) == ("no", False)


BOOM = raising(RuntimeError("boom"))
FAULTS = {
    **{
        f"{hook} raises": (hook, BOOM, "RuntimeError: boom")
        for hook in HOOKS
        if hook not in ("add_pods", "remove_pods", "post_filter", "unreserve", "post_bind")
    },
    "gate answers False": ("pre_enqueue", lambda *_: False, "returned False, not None"),
    "key is a number": ("sort_key", lambda *_: 3, "not iterable"),
    "key holds text": ("sort_key", lambda *_: ("a",), "must be real number"),
    "key holds NaN": ("sort_key", lambda *_: (float("nan"),), "NaN"),
    "shortlist is names": ("rule_out", lambda *_: ["n1"], "expected a Blocker"),
    "shortlist too short": ("rule_out", lambda *_: Blocker(NO, np.ones(5, bool)), "one element"),
    "filter answers None": ("filter", lambda *_: None, "returned None, not list"),
    "filter yields": ("filter", lambda s, c, d, n: (Blocker(NO, n) for _ in "x"), "not list"),
    "filter rejects": ("filter", raising(Rejected("no")), "Rejected: no"),
    "cause is text": ("filter", lambda s, c, d, n: [Blocker("no", n)], "with a Cause"),
    "mask of numbers": ("filter", lambda *_: [Blocker(NO, np.ones(2))], "must be a mask"),
    "mask is a list": ("filter", lambda *_: [Blocker(NO, [True, True])], "must be a mask"),
    "bare scores": ("score", lambda *_: np.array([1, 2]), "not Scores"),
    "too few scores": ("score", lambda *_: Scores(np.array([1])), "one element a node"),
    "score of 101": ("score", lambda *_: Scores(np.array([0, 101])), "from 0 to 101"),
    "score of -1": ("score", lambda *_: Scores(np.array([-1, 5])), "from -1 to 5"),
    "fractions": ("score", lambda *_: Scores(np.array([0.5, 1])), "whole numbers"),
    "normalised too far": ("normalize", lambda s, c, raw: raw + 200, "not within 0 to 100"),
    "reserve answers False": ("reserve", lambda *_: False, "returned False, not None"),
    "permit answers True": ("permit", lambda *_: True, "returned True, not Wait or None"),
    "wait for NaN": ("permit", lambda *_: Wait(float("nan")), "cannot wait for nan"),
    "pre_bind answers False": ("pre_bind", lambda *_: False, "returned False, not None"),
    "bind answers None": ("bind", lambda *_: None, "returned None, not bool"),
}


@pytest.mark.parametrize(("hook", "fault", "words"), FAULTS.values(), ids=FAULTS)
def test_a_fault_fails_one_attempt_and_leaves_nothing_behind(hook, fault, words):
    calls, broken, sound = [], {"bad"}, everywhere()

    def sometimes(self, subject, *rest):
        name = getattr(subject, "pod", subject).name
        return (fault if name in broken else getattr(sound, hook))(self, subject, *rest)

    pods = [pod(name, requests={"cpu": "1"}) for name in ("bad", "good")]
    rig = Rig(*NODES, *pods, plugins=[recording(calls, **{hook: sometimes})]).run()
    (result,) = rig.attempts("bad")
    assert result.errored
    assert words in result.message
    assert '"Mine"' in result.message
    assert decode_trace(encode_trace(result.decision), ("n1", "n2")).pod == "default/bad"
    assert rig.bound == ["good"]
    assert rig.state.pods.requested("cpu").sum() == 1000
    assert rig.state.moment().assumed == {}
    assert calls.count("unreserve") == calls.count("reserve") - 1
    broken.clear()
    assert rig.run(seconds=1).bound == ["good", "bad"]


def test_a_fault_in_add_pod_fails_the_attempt():
    other = pod("other", priority=9, status={"nominatedNodeName": "n1"})
    decision = decide(everywhere(add_pods=BOOM), other)
    assert decision.message == 'running AddPod plugin "Mine": RuntimeError: boom'


def test_a_fault_in_remove_pod_evicts_nobody():
    low, web = pod("low", on="n1", requests={"cpu": "4"}), pod("web", requests={"cpu": "1"})
    web["spec"]["priority"] = 5
    rig = Rig(node("n1"), low, web, plugins=[everywhere(remove_pods=BOOM)]).run()
    assert 'running RemovePod plugin "Mine"' in rig.results[0].message
    assert rig.cluster.evictions == []


def evicting(node_name, *victims):
    return Remedy(preemption=Preemption((Candidate(node_name, victims, 0),), "mine"))


@pytest.mark.parametrize(
    ("hook", "words"),
    [
        (BOOM, "boom"),
        (lambda *_: None, "returned None, not Remedy"),
        (lambda *_: Remedy(3), "returned 3, not str"),
        (lambda *_: Remedy(preemption=Preemption((), "")), "IndexError"),
        (lambda *_: evicting("n9"), "there is no node 'n9'"),
        (lambda *_: evicting("n1", "default/old"), "not Victim"),
        (lambda *_: evicting("n1", Victim("default/old", 0)), "default/old is not on node n1"),
    ],
)
def test_a_faulty_post_filter_leaves_the_pod_unschedulable(hook, words):
    pods = pod("old", on="n2"), pod("web", requests={"cpu": "9"})
    rig = Rig(*NODES, *pods, plugins=[plugin_of(PostFilter, post_filter=hook)]).run()
    assert rig.results[0].message.startswith("0/2 nodes are available: 2 Insufficient cpu.")
    assert words in rig.results[0].message
    assert (rig.place_of("web"), rig.cluster.evictions) == ("unschedulable", [])


def test_a_fault_in_post_bind_leaves_the_pod_bound():
    rig = Rig(*NODES, pod("web"), plugins=[everywhere(post_bind=BOOM)]).run()
    assert rig.bound == ["web"]
    assert rig.steps("web")[-1][2].endswith("RuntimeError: boom")


@pytest.mark.parametrize(
    "plugin",
    [
        plugin_of(NodeFilter, filter_node=lambda *_: False),
        plugin_of(NodeScore, score_node=lambda *_: (0.9, "")),
        plugin_of(NodeScore, score_node=lambda *_: 90),
    ],
)
def test_a_wrong_answer_for_one_node_is_an_error_and_not_a_silent_yes(plugin):
    assert decide(plugin).failed


def test_faulty_wording_spoils_only_its_own_sentence():
    def block(self, cycle, data, nodes):
        return [Blocker(Cause("not here", "{} and {}"), cycle.nodes.named(["n1"]), (1,), BOOM)]

    plugin = plugin_of(
        Filter, Score, filter=block, score=lambda s, cycle, *_: Scores(cycle.nodes.zeros, BOOM)
    )
    explanation = explain("web", *NODES, node("n3"), pod("web"), engine=engine_with(plugin))
    assert "failed to give its facts (RuntimeError: boom)" in str(to_json(explanation))
    assert explanation.decision.blockers[0].caption == "not here"
    assert "boom" in explanation.decision.scores[-1].describe(1)
