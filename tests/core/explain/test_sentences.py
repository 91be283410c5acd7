import pytest

from scheduler_core import InputError, to_json
from tests.support.build import explain, node, pod
from tests.support.builders.explain import (
    BIG_AND_SMALL,
    GATE,
    ON_PORT_80,
    TAINT,
    UNPARSABLE,
    filler,
    mounting,
    owned_by,
    tied_to,
    web,
)

TWINS = [node("n1"), node("n2")]
ROOMIER = "because NodeResourcesFit prefers nodes with the most room left"
RANDOM = "and a tie is broken at random"
DELETED = {"deletionTimestamp": "2025-06-01T11:59:00Z"}
FULL_TWINS = [*TWINS, filler("a", "n1"), filler("b", "n2")]
FULL_UNEQUAL = [*TWINS, filler("a", "n1"), filler("b", "n2", priority=5)]
NO_CPU = "not enough free CPU (needs 1)"

# The cluster, the verdict after the pod's name, and the cause.
PENDING = {
    "a best node": (
        [*BIG_AND_SMALL, web()],
        "has no node yet, but fits on big: it scores highest of the 2 nodes that fit, "
        f"37 points ahead of small, {ROOMIER}.",
        "fits, but has not been bound",
    ),
    "one node fits": (
        [node("n1"), node("n2", taints=TAINT), web()],
        "has no node yet, but fits on n1: it is the only one of 2 nodes that fits.",
        "fits, but has not been bound",
    ),
    "nominated": (
        [*BIG_AND_SMALL, web(status={"nominatedNodeName": "small"})],
        "has no node yet, but fits on small: preemption nominated that node, so it was tried "
        "first and needed no score.",
        "fits, but has not been bound",
    ),
    "preempts": (
        [*FULL_UNEQUAL, web(priority=9)],
        "fits nowhere as things are, but would on n1 by preempting default/a.",
        "fits once other pods are preempted",
    ),
    "one blocker everywhere": (
        [*FULL_TWINS, web()],
        f"is Pending: {NO_CPU} on all 2 nodes.",
        NO_CPU,
    ),
    "the nearest miss leads, and counts are whole": (
        [
            node("n1"),
            node("n2", taints=[{"key": "k", "effect": "NoSchedule"}]),
            node("n3", taints=[{"key": "k", "effect": "NoSchedule"}], unschedulable=True),
            filler("a", "n1"),
            web(),
        ],
        f"is Pending, as none of the 3 nodes can take it: {NO_CPU} on 1 node; "
        "untolerated taint k:NoSchedule on 2 nodes.",
        NO_CPU,
    ),
    "many blockers": (
        [
            *TWINS,
            node("n3", taints=TAINT),
            node("n4", unschedulable=True),
            filler("a", "n1"),
            pod("b", on="n2", containers=ON_PORT_80),
            web(containers=[ON_PORT_80[0] | {"resources": {"requests": {"cpu": "1"}}}]),
        ],
        f"is Pending, as none of the 4 nodes can take it: {NO_CPU} on 1 node; host port 80/TCP "
        "already in use on 1 node; untolerated taint gpu=yes:NoSchedule on 1 node; other "
        "blockers on the remaining 1 node.",
        NO_CPU,
    ),
    "a DaemonSet's pod is stopped by its own node": (
        [*TWINS, filler("a", "n1"), web(meta=owned_by("DaemonSet", "d"), affinity=tied_to("n1"))],
        f"is Pending: its node affinity ties it to n1, and there: {NO_CPU}.",
        f"{NO_CPU}, where its node affinity ties it",
    ),
    "refused before any filter": (
        [*TWINS, web(volumes=mounting("data"))],
        "is Pending, whatever the node: there is no PersistentVolumeClaim data in namespace "
        "default.",
        "there is no PersistentVolumeClaim data in namespace default",
    ),
    "no nodes": ([web()], "is Pending because there are no nodes.", "there are no nodes"),
    "gated, with no nodes": (
        [web(schedulingGates=GATE)],
        "is not being scheduled: the scheduling gate example.com/quota must be removed first.",
        "the scheduling gate example.com/quota must be removed first",
    ),
    "another scheduler's": (
        [*TWINS, web(schedulerName="volcano")],
        "asks for the scheduler volcano, which has no profile here: unless one runs under that "
        "name, the pod will wait for ever.",
        "waits for the scheduler volcano",
    ),
    "deleted while waiting": (
        [*TWINS, web(meta=DELETED)],
        "is being deleted, and will not be scheduled.",
        "is being deleted",
    ),
    "failed while waiting": (
        [*TWINS, web(status={"phase": "Failed"})],
        "ended before it got a node, and will not be scheduled.",
        "ended before it got a node",
    ),
}

PLACED = {
    "on the best node": (
        [*BIG_AND_SMALL, web(on="big")],
        "is on big: it scores highest of the 2 nodes that fit, 37 points ahead of small, "
        f"{ROOMIER}.",
    ),
    "its own requests are not held against it": (
        [node("n1", cpu="1"), web(on="n1")],
        "is on n1: it is the only node there is.",
    ),
    "terminating": (
        [node("n1", cpu="1"), web(on="n1", meta=DELETED)],
        "is on n1: it is the only node there is.",
    ),
    "finished, and its claim gone": (
        [node("n1"), web(on="n1", status={"phase": "Succeeded"}, volumes=mounting("gone"))],
        "was on n1: it is the only node there is.",
    ),
    "on a worse node": (
        [*BIG_AND_SMALL, web(on="small")],
        "is on small, which ranks 2 of the 2 nodes that fit: scheduled again now, it would go to "
        f"big, 37 points ahead, {ROOMIER}.",
    ),
    "cordoned since": (
        [node("n1", unschedulable=True), node("n2"), web(on="n1")],
        "is on n1, but scheduled again now, it would go to n2, as n1 turns it away: scheduling "
        "disabled (cordon).",
    ),
    "nothing fits today": (
        [node("n1", unschedulable=True), web(on="n1")],
        "is on n1, but scheduled again now, it would fit nowhere, as n1 turns it away: "
        "scheduling disabled (cordon).",
    ),
    "only preemption helps today": (
        [node("n1"), filler("a", "n1"), web(on="n1", priority=9)],
        "is on n1, but scheduled again now, it would fit only by preemption, as n1 turns it "
        f"away: {NO_CPU}.",
    ),
    "its node is missing": (
        [*TWINS, web(on="gone")],
        "is on gone, which is not in the snapshot, so that choice cannot be explained.",
    ),
    "by another scheduler": (
        [*BIG_AND_SMALL, web(on="big", schedulerName="volcano")],
        "is on big, but names the scheduler volcano, which has no profile here, so that choice "
        "cannot be explained.",
    ),
    "static": (
        [node("n1", taints=TAINT), web(on="n1", meta=owned_by("Node", "n1", "v1"))],
        "is a static pod: the kubelet on n1 runs it from a file, and no scheduler had a say.",
    ),
}


@pytest.mark.parametrize(("cluster", "verdict", "cause"), PENDING.values(), ids=PENDING)
def test_a_pod_with_no_node(cluster, verdict, cause):
    explanation = explain("web", *cluster)
    assert (explanation.verdict, explanation.cause) == (f"default/web {verdict}", cause)


@pytest.mark.parametrize(("cluster", "verdict"), PLACED.values(), ids=PLACED)
def test_a_pod_with_a_node(cluster, verdict):
    explanation = explain("web", *cluster)
    assert (explanation.verdict, explanation.cause) == (f"default/web {verdict}", "")
    assert explanation.has_place
    assert explanation.context.basis == "estimated"


def test_an_error_is_not_blamed_on_a_node():
    pending = explain("web", *TWINS, web(affinity=UNPARSABLE))
    placed = explain("web", *TWINS, web(on="n1", affinity=UNPARSABLE))
    error = pending.decision.message
    assert error.startswith('running PreScore plugin "NodeAffinity"')
    assert pending.verdict == f"default/web cannot be scheduled because of an error: {error}."
    assert pending.cause == f"an error: {error}"
    assert pending.why_not("n2") == f"n2 has no verdict, as the attempt ended in an error: {error}."
    assert placed.verdict == (
        "default/web is on n1, but that choice cannot be explained, as our attempt ends in an "
        f"error: {error}."
    )
    assert placed.context.notes == ()


@pytest.mark.parametrize(("real", "other"), [("n1", "n2"), ("n2", "n1")])
def test_a_tie_is_shown_as_a_tie_whichever_way_it_fell(real, other):
    level = explain("web", *TWINS, web(on=real))
    assert level.verdict.endswith(f"on {real}: the 2 nodes that fit all score the same, {RANDOM}.")
    assert level.why_not(other) == f"{other} ties with {real}, {RANDOM}."
    assert level.context.notes == ()

    ahead = explain("web", *TWINS, node("n3", cpu="2", memory="4Gi"), web(on=real))
    assert ahead.verdict.endswith(
        f"it ties with 1 other for the top score among the 3 nodes that fit, {RANDOM}."
    )
    assert [(best.name, best.rank) for best in ahead.best(3)] == [(real, 1), (other, 1), ("n3", 3)]
    assert (to_json(ahead)["tiedWith"], to_json(ahead)["decidedBy"]) == ([other], None)


def test_a_tie_in_preemption_is_shown_too():
    explanation = explain("web", *FULL_TWINS, web(priority=9))
    chosen, other = (candidate.node for candidate in explanation.decision.preemption.candidates)
    assert explanation.verdict.endswith("; that node ties with 1 other.")
    assert explanation.why_not(other).endswith(f"; it ties with {chosen}, {RANDOM}.")


WHY_NOT = {
    "every blocker": (
        [node("n1", cpu="500m", taints=TAINT), web()],
        "n1 cannot take the pod: untolerated taint gpu=yes:NoSchedule and too little CPU even if "
        "empty (needs 1).",
    ),
    "behind": (
        [*BIG_AND_SMALL, web()],
        f"small fits, but ranks 2 of 2, 37 points behind big, {ROOMIER}.",
    ),
    "chosen": ([node("n1"), web()], "n1 is the chosen node: it is the only node there is."),
    "ours, but not the real one": (
        [node("n1", unschedulable=True), node("n2"), web(on="n1")],
        "n2 is our choice, though the pod went to n1: it is the only one of 2 nodes that fits.",
    ),
    "the real one, but rejected": (
        [node("n1", unschedulable=True), web(on="n1")],
        "n1 is the pod's node, but would not be given it again: scheduling disabled (cordon).",
    ),
    "not the nominated one": (
        [*BIG_AND_SMALL, web(status={"nominatedNodeName": "small"})],
        "big fits, but the pod's nominated node, small, wins unscored.",
    ),
    "preemption's choice": (
        [*FULL_UNEQUAL, web(priority=9)],
        "n1 could take the pod only by preempting default/a, and is the node that preemption "
        "chooses.",
    ),
    "preemption's runner-up": (
        [*FULL_UNEQUAL, web(priority=9)],
        "n2 could take the pod only by preempting default/b, and n1 wins by the lowest priority "
        "of the top victim.",
    ),
}


@pytest.mark.parametrize(("cluster", "sentence"), WHY_NOT.values(), ids=WHY_NOT)
def test_why_not(cluster, sentence):
    assert explain("web", *cluster).why_not(sentence.split()[0]) == sentence


def test_no_node_is_faulted_for_a_static_pod():
    explanation = explain("web", *PLACED["static"][0])
    assert explanation.why_not("n1").startswith("The pod is static")


def test_an_unknown_node_or_pod():
    with pytest.raises(KeyError):
        explain("web", *TWINS, web()).why_not("n9")
    with pytest.raises(InputError, match=r"no pod default/wbe .* did you mean default/web\?"):
        explain("wbe", *TWINS, web())
