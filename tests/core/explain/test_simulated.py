"""A what-if's decisions are said to be what would happen, never what did."""

import pytest

from scheduler_core import Explainer, build_engine
from scheduler_core.framework.trace import decode_trace
from scheduler_core.simulate import simulate
from scheduler_core.simulate.scenario import scenario_from
from tests.support.build import NOW, node, pod, state_of
from tests.support.builders.explain import (
    BIG_AND_SMALL,
    GATE,
    TAINT,
    filler,
    mounting,
    owned_by,
    web,
)


def replays(*manifests, steps=()):
    """Each attempt of default/web, on the state that the journal rebuilds."""
    state, engine = state_of(*manifests), build_engine()
    run = simulate(state, engine, NOW, scenario_from({"steps": list(steps)}), traced=True)
    found = []
    for trace in run.sandbox.traces:
        decision = decode_trace(*trace)
        for change in run.journal[state.revision : decision.moment.revision]:
            state.apply(change)
        if decision.pod in ("default/web", "default/web-new"):
            explainer = Explainer(state.fork(), engine, NOW)
            bound_to = run.placements.get("default/web")
            found.append(explainer.replay(decision, "simulated", bound_to=bound_to))
    return found


VERDICTS = {
    "fits": ([*BIG_AND_SMALL, web()], "would go to big: it scores highest of the 2 nodes that fit"),
    "no nodes": ([web()], "would find no node because there are no nodes."),
    "one cause": (
        [node("n1", taints=TAINT), web()],
        "would find no node: untolerated taint gpu=yes:NoSchedule on the only node.",
    ),
    "two causes": (
        [node("n1", taints=TAINT), node("n2"), filler("a", "n2"), web()],
        "would find no node: not enough free CPU (needs 1) on 1 node; untolerated taint",
    ),
    "tied": (
        [node("n1", labels={"a": "b"}, taints=TAINT), node("n2"), web(nodeSelector={"a": "b"})],
        "would find no node: nodeSelector a=b ties it to n1, and there: untolerated taint",
    ),
    "no claim": ([node("n1"), web(volumes=mounting("data"))], "would find no node: "),
    "gated": ([node("n1"), web(schedulingGates=GATE)], "would not be scheduled: "),
}


@pytest.mark.parametrize("name", VERDICTS)
def test_verdicts(name):
    manifests, opening = VERDICTS[name]
    assert replays(*manifests)[-1].verdict.startswith(f"default/web {opening}")


def test_a_displaced_pod_is_explained_on_the_changed_cluster():
    mover = web(on="big", meta=owned_by("ReplicaSet", "web"))
    (replay,) = replays(*BIG_AND_SMALL, mover, steps=[{"removeNodes": "big"}])
    assert replay.verdict == "default/web-new would go to small: it is the only node there is."
    assert (replay.context.bound_to, replay.context.notes) == ("small", ())


def test_each_attempt_speaks_for_itself():
    first, second = replays(node("n1"), filler("victim", "n1"), web(priority=9))
    assert first.verdict.endswith("but would on n1 by preempting default/victim.")
    assert second.verdict.startswith("default/web would go to n1: preemption nominated")


def test_what_the_real_scheduler_said_belongs_to_another_cluster():
    said = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no"}
    stuck = pod("web", requests={"cpu": "64"}, status={"conditions": [said]})
    assert replays(node("n1"), stuck)[-1].context.scheduler_message == ""
