"""What holds of any scenario on any cluster."""

from random import Random

import pytest

from scheduler_core import InputError, build_engine
from scheduler_core.controllers.api_server import known_as
from scheduler_core.framework.trace import decode_trace
from scheduler_core.model.pod import Pod
from scheduler_core.simulate import simulate
from scheduler_core.simulate.sandbox import is_static_or_daemon
from scheduler_core.simulate.scenario import scenario_from
from scheduler_core.simulate.verdict import verdict_of
from scheduler_core.state import ClusterState
from tests.support.build import NOW, node, pod, snapshot_of
from tests.support.builders.explain import mounting
from tests.support.builders.what_if import (
    EVERYTHING,
    apart,
    budget,
    daemon,
    disk,
    member,
    outcome_after,
    requesting,
    scale,
    stateful,
    static,
    workload,
)

ENGINE = build_engine()
ZONES = {f"n{i}": "abc"[i % 3] for i in range(5)}
NODES = list(ZONES)
WORKLOADS = ("web", "etl", "db", "leech")
# These can make pods go away on purpose.
SHRINKING = {"scale", "apply", "setRequests"}


def random_cluster(random):
    cluster = [node(name, zone=zone, cpu="6") for name, zone in ZONES.items()]
    cluster += [*(daemon(name, "500m") for name in NODES), static("n0", "500m")]
    cluster += [workload(name, 3) for name in WORKLOADS[:2] if random.random() < 0.5]
    cluster += [
        budget(name, maxUnavailable=random.randrange(2)) for name in random.sample(WORKLOADS, 2)
    ]
    # Five slots a node, so that no node starts overcommitted, and a few for Pending pods.
    slots = iter(random.sample(NODES * 5 + [None] * 5, 30))
    for i in range(4):
        home = next(slots)
        cluster += [
            stateful(f"db-{i}", home, volumes=mounting(f"data-db-{i}"), priority=5),
            *disk(ZONES.get(home, "a"), f"data-db-{i}"),
            member(f"web-{i}", next(slots), priority=9, affinity=apart("web")),
            *(member(f"etl-{i}{part}", next(slots)) for part in "ab"),
            member(f"leech-{i}", next(slots), tolerations=EVERYTHING, priority=3),
            pod(f"bare-{i}", on=next(slots), requests={"cpu": "1"}, priority=random.randrange(9)),
        ]
    return cluster


def random_step(random):
    one, name, cpu = random.choice(NODES), random.choice(WORKLOADS), str(random.randrange(1, 5))
    actions = ("drain", "drain", "drain", "cordon", "uncordon", "removeNodes", "loseNodes")
    return random.choice(
        [
            *({action: one} for action in actions),
            {"loseZone": ZONES[one]},
            {"addNodes": {"like": one}},
            {"taint": {"nodes": [one], "add": ["bad:NoExecute"]}},
            scale(name, random.randrange(9)),
            requesting(random.choice([name, "agent"]), cpu=cpu),
            {"apply": [workload("web", random.randrange(6), cpu)]},
            {"apply": [pod("bare-0", on=random.choice([one, None]), requests={"cpu": cpu})]},
            {"reschedule": random.choice([{"node": one}, {"workload": name}])},
        ]
    )


def random_run(seed):
    """A step may name what an earlier one removed, so this draws until a scenario can be taken."""
    random = Random(seed)
    objects = snapshot_of(*random_cluster(random)).objects
    state = ClusterState(objects)
    while True:
        steps = [random_step(random) for _ in range(random.randrange(1, 6))]
        scenario = scenario_from({"steps": steps})
        try:
            return objects, state, scenario, simulate(state, ENGINE, NOW, scenario, traced=True)
        except InputError as error:
            if not error.problem.startswith(("there is no", "no node is")):
                raise


def columns(state):
    return state.nodes.names, state.pods.requested("cpu").tolist(), sorted(state.waiting)


@pytest.mark.parametrize("seed", range(60))
def test_any_scenario(seed):
    objects, state, scenario, run = random_run(seed)
    result, after = outcome_after(run, scenario), run.state
    assert verdict_of(scenario, result).endswith(".")

    assert (after.pods.requested("cpu") <= after.nodes.allocatable("cpu")).all()
    assert all(info.pod.spec.node_name in after.nodes.row for info in after.pods)

    old, new = state.objects.of(Pod), after.objects.of(Pod)
    ends = [*result.placements, *result.unschedulable, *result.lost, *result.blocked]
    # A pod that never stops holds a drain up, although it has been replaced.
    stuck = {each.pod for each in result.blocked if run.sandbox.removed.get(each.pod)}
    ends = [each for each in ends if not (each.pod in stuck and each in result.blocked)]
    told = {each.pod: each for each in ends}
    assert len(told) == len(ends)
    alive = {known_as(each): each for each in new.values() if not each.terminating}
    assert len(alive) == sum(not each.terminating for each in new.values())
    assert told.keys() >= {known_as(each) for each in after.waiting.values()}
    for each in result.placements:
        assert alive[each.pod].spec.node_name == each.to
    for each in result.blocked:
        assert each.source in run.sandbox.closed_nodes
    shrinks = any(step.action[0] in SHRINKING for step in scenario.steps)
    for key, was in old.items():
        if key in told and told[key] not in result.blocked:
            assert told[key].source == (was.spec.node_name or None)
        elif key in new and key not in {*run.sandbox.removed, *run.sandbox.messages}:
            assert new[key] == was
        elif key not in told and key not in stuck:
            assert shrinks or is_static_or_daemon(was)

    untouched = ClusterState(objects)
    assert (state.revision, state.objects.all()) == (0, untouched.objects.all())
    assert columns(state) == columns(untouched)

    for trace in run.sandbox.traces:
        decision = decode_trace(*trace)
        for change in run.journal[state.revision : decision.moment.revision]:
            state.apply(change)
        then = state.fork()
        then.resume(decision.moment)
        again = ENGINE.decide(then, then.waiting[decision.pod], decision.time)
        assert (again.node, again.outcome) == (decision.node, decision.outcome)
    for change in run.journal[state.revision :]:
        state.apply(change)
    assert {(o.kind, o.key): o for o in state.objects.all()} == {
        (o.kind, o.key): o for o in after.objects.all()
    }
    assert columns(after) == columns(ClusterState(after.objects.all()))
