import random
from datetime import timedelta

import pytest

from scheduler_core import Explanation, build_engine
from scheduler_core.live.observer.observer import Observer
from scheduler_core.model.storage import BOUND_BY_CONTROLLER, SELECTED_NODE
from scheduler_core.plugins.presets import PRESETS
from scheduler_core.state import ClusterState
from tests.support.build import NOW, engine_of, node, pod
from tests.support.builders.explain import (
    BIG_AND_SMALL,
    CPU,
    GATE,
    TAINT,
    filler,
    mounting,
    notes,
    owned_by,
    tied_to,
    web,
)
from tests.support.builders.observer import Script, on_host, verdict
from tests.support.builders.plugins import late_class, volume
from tests.support.manifests import claim

# The first pod goes to n1, and the second to n2.
PAIR = [node("n1", cpu="5"), node("n2")]
DATA = claim(storageClassName="late")
MOUNTING = web(volumes=mounting("data"))
SCORED = "default/web is on big: it scores highest of the 2 nodes"


def small(name, **fields):
    return pod(name, requests=CPU, **fields)


def selected(name):
    return claim(meta={"annotations": {SELECTED_NODE: name}}, storageClassName="late")


def agreements(records):
    return [(record.pod.name, record.agreement) for record in records]


def placed(manifest, name, *cluster, **options):
    script = Script(*cluster, **options)
    script.put(manifest)
    script.bind(manifest, name)
    (record,) = script.records()
    return record


@pytest.mark.parametrize(
    ("name", "agreement", "rank"),
    [("big", "best", 1), ("small", "lower", 2), ("gpu", "infeasible", None), ("gone", "", None)],
)
def test_a_binding_is_compared_with_our_answer(name, agreement, rank):
    record = placed(web(), name, *BIG_AND_SMALL, node("gpu", taints=TAINT))
    assert (record.agreement, record.rank, record.context.bound_to) == (agreement, rank, name)
    assert bool(notes(record, "disagreement")) == (agreement in ("lower", "infeasible"))
    assert all(each.detail is None for each in record.decision.blockers + record.decision.scores)


@pytest.mark.parametrize("name", ["n1", "n2"])
def test_a_tie_is_broken_as_the_scheduler_broke_it(name):
    assert placed(web(), name, node("n1"), node("n2")).decision.node == name


def test_ranks_under_the_presets_are_those_that_their_engines_give():
    script = Script(*(node(f"n{cpu}", cpu=str(cpu)) for cpu in range(2, 9)))
    for index, name in enumerate(["n2", "n8", "n5", "n2"]):
        script.put(small(f"p{index}"))
        script.bind(small(f"p{index}"), name)
    ranks = {
        name: [record.rank for record in script.records(build_engine(config))]
        for name, config in PRESETS.items()
    }
    assert ranks["spreading"] != ranks["bin-packing"]
    assert ranks == {name: [r.preset_ranks[name] for r in script.records()] for name in PRESETS}


def test_nothing_is_done_until_later_writes_have_had_time_to_arrive():
    script, records = Script(*PAIR), []
    script.put(web())
    script.bind(web(), "n1")
    state = ClusterState(script.snapshot.objects)
    observer = Observer(state, script.snapshot, [build_engine()], records.append)
    for time, change, _ in script.entries:
        observer.see(time, change, explain=True)
    assert not observer.step(NOW + timedelta(seconds=0.1))
    assert (state.revision, records) == (0, [])
    observer.flush()
    assert (state.revision, agreements(records)) == (2, [("web", "best")])


def test_what_is_not_to_be_explained_only_changes_the_state():
    script = Script(*PAIR)
    script.put(small("ours"), small("theirs"))
    script.bind(small("ours"), "n1", explain=False)
    script.put(small("late", on="n1"), explain=False)
    script.bind(small("theirs"), "n2")
    assert agreements(script.records()) == [("theirs", "best")]


@pytest.mark.parametrize("delay_seconds", [0, 1])
def test_of_two_equals_the_first_to_arrive_was_decided_first(delay_seconds):
    script = Script(*PAIR)
    script.put(small("a"), small("b"))
    script.bind(small("b"), "n2")
    script.pause(delay_seconds / 2)
    script.put(node("far", taints=TAINT))
    script.pause(delay_seconds / 2)
    script.bind(small("a"), "n1")
    b, a = script.records()
    assert agreements([a, b]) == [("a", "best"), ("b", "best")]
    assert (a.decision.moment.assumed, b.decision.moment.assumed) == ({}, {"default/a": "n1"})


def test_a_pod_that_is_never_heard_of_again_holds_nobody_up_for_long():
    script = Script(*PAIR)
    script.put(small("stuck"), small("b"))
    script.bind(small("b"), "n1")
    assert agreements(script.records()) == [("b", "best")]


@pytest.mark.parametrize("first", ["low", "high"])
def test_an_urgent_latecomer_may_have_been_decided_on_either_side(first):
    pods = {"low": small("low"), "high": small("high", priority=9)}
    script = Script(*PAIR)
    script.put(*pods.values())
    script.bind(pods["high" if first == "low" else "low"], "n2")
    script.bind(pods[first], "n1")
    assert [record.agreement for record in script.records()] == ["best", "best"]


def test_no_other_order_is_tried_while_disagreement_is_common():
    script = Script(*PAIR, node("gpu", taints=TAINT))
    for index in range(6):
        script.put(small(f"p{index}"))
        script.bind(small(f"p{index}"), "gpu")
    script.put(small("low"), small("high", priority=9))
    script.bind(small("low"), "n2")
    script.bind(small("high", priority=9), "n1")
    assert agreements(script.records())[-2] == ("low", "lower")


def test_a_failure_counts_the_binding_that_it_overtook():
    script = Script(node("n1", cpu="1"))
    script.put(small("a"), small("b"))
    script.fail(small("b"))
    script.bind(small("a"), "n1")
    assert agreements(script.records()) == [("b", "refused"), ("a", "best")]


def test_only_a_new_message_or_nomination_is_a_failure():
    script, large = Script(*PAIR), web(requests={"cpu": "9"})
    script.put(large)
    script.fail(large | {"spec": large["spec"] | {"schedulingGates": GATE}}, "x", "SchedulingGated")
    script.put(large)
    for message, nominated in [("one", ""), ("one", ""), ("two", ""), ("two", "n1"), ("two", "")]:
        script.fail(large, message, nominatedNodeName=nominated)
    records = script.records()
    assert [record.message for record in records] == ["one", "two", "two"]
    assert notes(records[2], "disagreement") == [
        "The cluster's scheduler preempts on n1. We would preempt nowhere."
    ]


def test_a_failure_that_we_cannot_see_the_reason_for_does_not_read_as_a_placement():
    script = Script(*BIG_AND_SMALL, web())
    script.fail(web())
    (record,) = script.records()
    explanation = Explanation(record.decision, record.context)
    assert (record.agreement, record.context.scheduler_message) == ("overlooked", "no room")
    assert explanation.verdict == (
        "default/web was turned down by its scheduler, though by our count big fits it."
    )
    assert explanation.cause == "turned down by its scheduler, though it seems to fit"
    assert explanation.why_not("big").startswith("big would be our choice")
    assert notes(record, "disagreement")


@pytest.mark.parametrize("name", ["n1", "n2"])
def test_a_preemption_is_decided_before_its_victim_went_and_follows_the_tie(name):
    urgent, victim = web(priority=9), filler(f"on-{name}", name)
    script = Script(node("n1"), node("n2"), filler("on-n1", "n1"), filler("on-n2", "n2"), urgent)
    mark = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    script.put(victim | {"status": {"conditions": [mark]}})
    script.delete(victim)
    script.bind(script.fail(urgent, nominatedNodeName=name), name)
    preemption, binding = script.records()
    assert (preemption.agreement, preemption.context.notes) == ("refused", ())
    assert f"would on {name} by preempting default/on-{name}" in verdict(preemption)
    assert (binding.agreement, binding.decision.picked_by) == ("best", "nomination")


@pytest.mark.parametrize("before", [[], [node("new", taints=TAINT)]])
def test_a_binding_may_overtake_the_news_of_its_node(before):
    script = Script(node("gpu", taints=TAINT), *before, web())
    script.bind(web(), "new")
    script.put(node("new"))
    assert agreements(script.records()) == [("web", "best")]


ARRIVALS = {
    "in order": lambda script: script.put(MOUNTING, selected("big")),
    "ahead of the pod": lambda script: script.put(selected("big"), MOUNTING),
    "ahead of the failure before it": lambda script: (
        script.put(MOUNTING, selected("big")),
        script.fail(MOUNTING),
    ),
    "a second time": lambda script: (
        script.put(MOUNTING, selected("small")),
        script.pause(),
        script.put(DATA, selected("big")),
    ),
}


@pytest.mark.parametrize("arrive", ARRIVALS.values(), ids=ARRIVALS)
def test_the_scheduler_s_own_write_on_a_claim_did_not_force_its_hand(arrive):
    script = Script(*BIG_AND_SMALL, late_class(), DATA)
    arrive(script)
    script.pause()
    script.bind(MOUNTING, "big")
    binding = script.records()[-1]
    assert verdict(binding).startswith(SCORED)
    assert binding.decision.time == script.entries[-1][0]


def test_a_claim_that_was_promised_earlier_does_force_the_node():
    script = Script(*BIG_AND_SMALL, late_class(), DATA)
    script.put(selected("small"))
    script.pause()
    script.put(MOUNTING)
    script.bind(MOUNTING, "small")
    assert verdict(*script.records()).endswith("it is the only one of 2 nodes that fits.")


def test_a_matched_volume_tells_which_place_to_hold():
    def disk(name, **spec):
        return volume(name, storageClassName="late", nodeAffinity=on_host(name), **spec)

    taken = disk("n1", claimRef={"namespace": "default", "name": "data"})
    taken["metadata"]["annotations"] = {BOUND_BY_CONTROLLER: "yes"}
    script = Script(*PAIR, late_class(), DATA, disk("n1"), disk("n2"), MOUNTING, small("next"))
    script.put(taken)
    script.pause()
    script.bind(small("next"), "n2")
    script.bind(MOUNTING, "n1")
    records = script.records()
    assert agreements(records) == [("next", "best"), ("web", "best")]
    assert len(records[1].decision.scored) == 2


def test_a_place_is_not_held_for_ever():
    script = Script(*PAIR, late_class(), DATA, MOUNTING)
    script.put(selected("n1"))
    script.pause(601)
    script.put(small("next"))
    script.bind(small("next"), "n1")
    script.bind(MOUNTING, "n1")
    assert agreements(script.records()) == [("next", "best"), ("web", "best")]


def test_an_error_while_binding_frees_the_place_and_is_no_disagreement():
    script = Script(*PAIR, late_class(), DATA, MOUNTING, small("next"))
    script.put(selected("n1"))
    script.pause()
    script.fail(MOUNTING, "binding volumes: timed out", "SchedulerError")
    script.bind(small("next"), "n1")
    error, _ = records = script.records()
    assert agreements(records) == [("web", ""), ("next", "best")]
    assert error.context.notes == ()
    assert verdict(error) == (
        "default/web was not bound, as its scheduler met an error: binding volumes: timed out."
    )


UNSCHEDULED = {
    "was created with its nodeName set to small, so no scheduler had a say.": web(on="small"),
    "was created with its nodeName set to small, so no scheduler had a say; one would have "
    "refused that node: no match for nodeSelector a=b.": web(on="small", nodeSelector={"a": "b"}),
    "is a static pod: the kubelet on small runs it from a file, and no scheduler had a say.": web(
        on="small", meta=owned_by("Node", "small", "v1")
    ),
}


@pytest.mark.parametrize(("words", "manifest"), UNSCHEDULED.items())
def test_a_pod_created_with_a_node_had_no_scheduler(words, manifest):
    script = Script(*BIG_AND_SMALL)
    script.put(manifest, manifest | {"status": {"phase": "Running"}})
    (record,) = script.records()
    assert verdict(record) == f"default/web {words}"
    assert (record.agreement, record.rank, record.context.notes) == ("", None, ())
    assert record.context.provenance.startswith("No scheduler decided.")


def test_a_daemon_set_s_pod_is_tied_to_its_node():
    agent = web(meta=owned_by("DaemonSet", "agent"), affinity=tied_to("small"))
    record = placed(agent, "small", *BIG_AND_SMALL)
    assert record.agreement == ""
    assert verdict(record).startswith("default/web is on small: the DaemonSet agent tied it")


def test_each_pod_is_judged_by_the_engine_with_its_profile():
    script = Script(*BIG_AND_SMALL)
    ours, foreign = small("ours", schedulerName="mine"), small("foreign", schedulerName="volcano")
    script.put(ours, foreign)
    script.bind(ours, "big")
    script.bind(script.fail(foreign, "the gang is not ready"), "small")
    mine = engine_of(profiles=[{"schedulerName": "mine"}])
    records = script.records(build_engine(), mine)
    assert agreements(records) == [("ours", "best"), ("foreign", ""), ("foreign", "")]
    assert records[0].decision.config == mine.digest
    assert verdict(records[1]) == (
        "default/foreign was turned down by the scheduler volcano, which has no profile here: "
        "the gang is not ready."
    )


def test_a_pod_that_arrives_later_is_told_of_a_forbidden_kind():
    record = placed(web(labels={"app": "web"}), "big", *BIG_AND_SMALL, forbidden=["Service"])
    assert notes(record, "missing") == [
        "The input has no Services, so default spreading ignores any that select a pod."
    ]


@pytest.mark.parametrize("limit", ["max_attempts", "max_changes"])
def test_far_behind_it_skips_the_oldest_attempts(limit):
    script, records = Script(node("n1", cpu="99", memory="99Gi")), []
    pods = [small(f"p{index}") for index in range(20)]
    script.put(*pods)
    for each in pods:
        script.bind(each, "n1")
    state = ClusterState(script.snapshot.objects)
    observer = Observer(state, script.snapshot, [build_engine()], records.append, **{limit: 5})
    for time, change, _ in script.entries:
        observer.see(time, change, explain=True)
    while observer.step(NOW + timedelta(minutes=1)):
        pass
    assert observer.skipped == 15
    assert [record.pod.name for record in records] == [f"p{index}" for index in range(15, 20)]
    assert len(state.pods) == 20


@pytest.mark.parametrize("seed", range(12))
def test_whatever_the_stream_each_binding_is_reported_once_and_replays(seed):
    draw, script = random.Random(seed), Script(*PAIR, late_class(), DATA)
    waiting, bound = {}, []
    for turn in range(150):
        name, place = f"p{draw.randrange(6)}", draw.choice(["n1", "n2", "gone"])
        action = draw.choice(["bind", "fail", "claim", "node", "delete", "pause", "replace"])
        if name not in waiting or action == "replace":
            volumes = mounting("data") * draw.randrange(2)
            fields = {"priority": draw.randrange(3), "volumes": volumes}
            waiting[name] = small(name, meta={"uid": str(turn)}, **fields)
            script.put(waiting[name], explain=draw.random() < 0.9)
        elif action == "bind":
            explain = draw.random() < 0.9
            bound += [waiting[name]["metadata"]["uid"]] * explain
            script.bind(waiting.pop(name), place, explain)
        elif action == "fail":
            reason = draw.choice(["Unschedulable", "SchedulerError"])
            nominated = draw.choice(["", place])
            waiting[name] = script.fail(
                waiting[name], str(turn), reason, nominatedNodeName=nominated
            )
        elif action == "claim":
            script.put(draw.choice([DATA, selected(place)]))
        elif action == "node":
            script.put(node("n2", taints=TAINT * draw.randrange(2)))
        elif action == "delete":
            script.delete(waiting.pop(name))
        else:
            script.pause(draw.choice([0.2, 3]))
    for each in waiting.values():
        script.delete(each)
    script.put(web())
    script.bind(web(), "n1")
    *records, last = script.records()
    assert [r.pod.metadata.uid for r in records if r.context.bound_to] == bound
    assert last.decision.moment.assumed == last.decision.moment.nominated == {}
