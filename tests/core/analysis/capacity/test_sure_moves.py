"""A loss that is proved harmless must come to the same as its simulation."""

from collections import Counter

import pytest

from scheduler_core import build_engine
from scheduler_core.analysis.capacity import resilience
from scheduler_core.analysis.capacity.failures import loss_of
from scheduler_core.analysis.capacity.lighter_losses import LighterLosses
from scheduler_core.analysis.capacity.resilience import ResilienceQuestion, assess, try_failures
from scheduler_core.analysis.capacity.trials import Trials
from scheduler_core.framework.engine import Engine
from scheduler_core.plugin_api import Rejected
from scheduler_core.plugins.default_binder import DefaultBinder
from scheduler_core.simulate.sure_moves import SureMoves
from tests.support.build import HOSTNAME, NOW, ZONE, engine_of, node, owned_by, pod, state_of
from tests.support.builders.capacity import (
    DATA,
    ENGINE,
    apart,
    even,
    replica,
    trials_of,
    workload,
)
from tests.support.builders.tight_clusters import PORT, READY, disk, random_cluster, term
from tests.support.builders.what_if import quota
from tests.support.manifests import anti_affinity, manifest

ROOMY = [node(f"{zone}{i}", zone=zone) for zone in "ab" for i in range(3)]


def lightened_and_held_to_simulations(trials, monkeypatch):
    """The scope of each loss that takes a short cut, and whether some pods are still simulated."""
    lighter, nodes, short = LighterLosses(trials), trials.state.nodes.objects, {}
    for scope, name in resilience.possible_failures(trials.state, ResilienceQuestion()):
        lost = [each.name for each in nodes if name in (each.name, each.zone)]
        if (loss := lighter.lose(loss_of(scope, name), lost)) and loss.sure:
            short[scope, name] = loss
    with monkeypatch.context() as patch:
        patch.setattr(LighterLosses, "lose", lambda _, step, nodes: short[scope_of(step)])
        quick = try_failures(trials, list(short))
        patch.setattr(LighterLosses, "lose", lambda *_: None)
        assert quick == try_failures(trials, list(short)), trials.seed
    return [(scope, bool(loss.simulation)) for (scope, _), loss in short.items()]


def scope_of(step):
    return ("zone", step.lose_zone) if step.lose_zone else ("node", step.lose_nodes)


@pytest.mark.parametrize(("mixed", "seeds"), [(False, 150), (True, 60)])
def test_what_is_proved_is_what_the_simulation_finds(mixed, seeds, monkeypatch):
    seen = Counter()
    for seed in range(seeds):
        trials = random_cluster(seed, mixed=mixed)
        seen.update(lightened_and_held_to_simulations(trials, monkeypatch))
    assert seen["zone", mixed] > 2
    assert seen["node", mixed] > 20


def web(**fields):
    return replica("web-1", "a0", **fields)


UNPARSABLE = {"matchExpressions": [{"key": "size", "operator": "Gt", "values": ["large"]}]}
PREFERS = {
    "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": UNPARSABLE}]
}
ZONAL = {"affinity": anti_affinity(**term(ZONE, "web"))}
LEAVING = {"deletionTimestamp": "2025-06-01T11:59:50Z"}
DEPLOYED = owned_by("ReplicaSet", "web-x") | {"labels": {"pod-template-hash": "x"}}


def rolling_out():
    served = {"resourceVersion": "1"}
    sets = [workload("ReplicaSet", f"web-{revision}") for revision in "xy"]
    for each in sets:
        each["metadata"] |= served | owned_by("Deployment", "web")
    owner = workload("Deployment", "web", cpu="9")
    owner["metadata"] |= served
    return [owner, *sets, web(meta=DEPLOYED)]


@pytest.mark.parametrize(
    "manifests",
    [
        pytest.param([pod("bare", on="a0")], id="no controller"),
        pytest.param([web(kind="Operator")], id="unknown controller"),
        pytest.param([web(kind="StatefulSet")], id="StatefulSet"),
        pytest.param(rolling_out(), id="rollout under way"),
        pytest.param([web(), workload("ReplicaSet", "web", cpu="2")], id="template has grown"),
        pytest.param([web(**ZONAL), replica("web-2", "a0", **ZONAL)], id="one to a zone"),
        pytest.param([web(volumes=DATA)], id="PVC"),
        pytest.param([web(), quota(pods=1)], id="full quota"),
        pytest.param([web(), quota(limits_cpu=9)], id="quota that wants limits"),
        pytest.param([web(schedulerName="other")], id="unknown scheduler"),
        pytest.param([web(affinity={"nodeAffinity": PREFERS})], id="score that fails"),
        pytest.param([web(), replica("web-2", "a0", meta=LEAVING)], id="terminating"),
        pytest.param([web(), replica("late-1")], id="pod that awaits a node"),
        pytest.param(
            [
                web(priorityClassName="gone"),
                manifest("scheduling.k8s.io/v1", "PriorityClass", "x", value=1),
            ],
            id="admission refuses it",
        ),
    ],
)
def test_what_is_left_to_the_simulation(manifests):
    assert SureMoves(state_of(*ROOMY, *manifests), ENGINE, NOW).off(["a0"]) is None


@pytest.mark.parametrize("rule", [{}, apart("web"), even("web"), PORT])
def test_ordinary_rules_need_no_simulation(rule):
    state = state_of(*ROOMY, web(**rule), replica("agent-1", "a0", kind="DaemonSet"), quota(pods=3))
    assert [each.name for each in SureMoves(state, ENGINE, NOW).off(["a0"])] == ["web-1"]


def members(**fields):
    return [replica(f"db-{i}", "a0", kind="StatefulSet", status=READY, **fields) for i in range(2)]


def test_only_the_statefulset_is_simulated():
    db = replica("db-0", "a0", kind="StatefulSet", volumes=DATA)
    lighter = LighterLosses(trials_of(*ROOMY, web(), db, *disk("data", "a")))
    sure, simulation = lighter.lose(loss_of("node", "a0"), ["a0"])
    assert ([pod.name for pod in sure], [*simulation.placements]) == (["web-1"], ["default/db-0"])


DOWN = node("down", status={"conditions": [{"type": "Ready", "status": "False"}]})
BRIEFLY = [
    {"operator": "Exists", "effect": "NoSchedule"},
    {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 9},
]


@pytest.mark.parametrize(
    "manifests",
    [
        pytest.param([DOWN, *members()], id="a node that starts no pod"),
        pytest.param(members(tolerations=BRIEFLY), id="back to the dead node"),
        pytest.param([replica("job-1", "a0", kind="Job"), quota(pods=3)], id="quota for one"),
        pytest.param([replica("app-1", "a0", volumes=DATA), *disk("data", "a")], id="multi-attach"),
    ],
)
def test_where_the_others_could_matter_all_are_simulated(manifests):
    lighter = LighterLosses(trials_of(*ROOMY, web(), *manifests))
    assert lighter.lose(loss_of("node", "a0"), ["a0"]) is None


def test_a_replacement_that_has_grown_may_take_the_only_node_of_another():
    grown = replica("app-1", "a0", "100m"), workload("ReplicaSet", "app", cpu="4")
    lighter = LighterLosses(trials_of(*ROOMY, *grown, web(nodeSelector={HOSTNAME: "a1"})))
    assert lighter.lose(loss_of("node", "a0"), ["a0"]) is None


def test_a_pod_that_tolerates_a_dead_node_is_still_stranded():
    trials = trials_of(*ROOMY, web(tolerations=[{"operator": "Exists"}]))
    assert not assess(trials, ResilienceQuestion()).ok


def test_no_promise_is_made_for_other_peoples_plugins():
    class Refusing(DefaultBinder):
        def bind(self, cycle, node, writer):
            raise Rejected("no")

    binders = {"enabled": [{"name": "Refusing"}], "disabled": [{"name": "*"}]}
    engine = engine_of([Refusing], profiles=[{"plugins": {"bind": binders}}])
    assert not assess(Trials(state_of(*ROOMY, web()), engine, NOW), ResilienceQuestion()).ok


def test_replicas_are_filtered_once_for_all_failures(monkeypatch):
    tried, attempt = [], Engine.attempt
    monkeypatch.setattr(Engine, "attempt", lambda *args: tried.append(args) or attempt(*args))
    pods = [replica(f"web-{i}", ROOMY[i % 6]["metadata"]["name"], "100m", "1Mi") for i in range(60)]
    result = assess(Trials(state_of(*ROOMY, *pods), build_engine(), NOW), ResilienceQuestion())
    assert (result.ok, sum(failure.moved for failure in result.failures)) == (True, 120)
    assert len(tried) == 2  # The filters, and then the scores.


def test_each_zone_is_told_as_soon_as_it_is_known():
    told = []
    trials = trials_of(*ROOMY, replica("db-1", "b0", nodeSelector={ZONE: "b"}), so_far=told.append)
    assess(trials, ResilienceQuestion())
    assert told == [
        "Of 1 zone tried so far, any one can be lost.",
        "Of 2 zones tried so far, 1 cannot be lost without stranding pods. Losing b strands 1 pod.",
    ]
