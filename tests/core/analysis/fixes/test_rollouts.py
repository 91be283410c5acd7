"""Fixes for the rollouts that a scenario stalls."""

import pytest
import yaml

from scheduler_core import build_engine
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.analysis.fixes import rollouts
from scheduler_core.analysis.fixes.rollout_edits import resuming
from scheduler_core.analysis.fixes.rollout_trials import Allowance, RolloutTrials
from scheduler_core.model.workloads import Deployment, WorkloadKey
from scheduler_core.simulate.rehearsal import rehearse_on
from scheduler_core.simulate.scenario import scenario_from
from scheduler_core.simulate.steps import apply_steps
from tests.support.build import NOW, ZONE, node, state_of
from tests.support.builders.stalls import BY_ZONE, ZONES, quota, running, stale_stateful_set
from tests.support.builders.what_if import app, daemon, member, requesting, scale, workload
from tests.support.kubectl import patched
from tests.support.manifests import spread

SPREAD = {"topologySpreadConstraints": [spread(topologyKey=ZONE, labelSelector=app("web"))]}
SURGE = {"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}
KEYED = "Add matchLabelKeys: [pod-template-hash] to the spread constraint"


def fixed(cluster, *steps):
    context = AnalysisContext(state_of(*cluster), build_engine(), NOW)
    scenario = scenario_from({"steps": list(steps)})
    outcome = rehearse_on(context.state, context.engine, NOW, scenario).outcome
    return rollouts.with_rollout_fixes(context, scenario, outcome)


def fixes(cluster, *steps):
    return fixed(cluster, *steps).rollouts[0].fixes


def titles(cluster, *steps):
    return [fix.title for fix in fixes(cluster, *steps)]


APPLIED = {
    "anti-affinity": (
        [*ZONES, *running(**BY_ZONE)],
        workload("web", 3, "2", **BY_ZONE),
        "Set maxUnavailable: 1",
    ),
    "a DaemonSet's surge": (
        [*ZONES, workload("agent", None, "3", "DaemonSet"), *(daemon(f"n{n}", "3") for n in "123")],
        workload("agent", None, "3100m", "DaemonSet", SURGE),
        "Set maxSurge: 0 and maxUnavailable: 1",
    ),
    "a spread that the old pods skew": (
        [node("n1", zone="a", cpu="64"), ZONES[1], *running(["n1", "n2"], **SPREAD)],
        workload("web", 2, "2", **SPREAD),
        KEYED,
    ),
}


@pytest.mark.parametrize(("cluster", "new", "title"), APPLIED.values(), ids=APPLIED)
def test_the_patch_makes_the_manifest_pass(cluster, new, title):
    [fix] = fixes(cluster, {"apply": [new]})
    assert (fix.title, fix.commands) == (title, [])
    after = fixed(cluster, {"apply": [patched(new, yaml.safe_load(fix.patch))]})
    assert after.ok
    assert (after.rollouts[0].skew, after.rollouts[0].fixes) == ("", [])


def test_recreate_is_the_last_resort_and_names_its_outage():
    cluster = [node("n1", zone="a"), node("n2", zone="a"), *running(["n1", "n2"], **BY_ZONE)]
    [fix] = fixes(cluster, {"apply": [workload("web", 2)]})
    assert fix.kind == "strategy"
    assert fix.side_effects[0].startswith("This is an outage")


def test_max_unavailable_is_the_lowest_that_works():
    """Each old pod keeps new ones out of its zone, and a zone holds two."""
    nodes = [node(name, zone=name[0]) for name in ("a1", "a2", "b1", "b2")]
    cluster = [*nodes, *running(["a1", "a2", "b1", "b2"], **BY_ZONE)]
    assert titles(cluster, {"apply": [workload("web", 4)]}) == ["Set maxUnavailable: 3"]


def test_a_quota_is_raised_no_further_than_needed():
    cluster = [*ZONES, *running()]
    step = requesting("web", cpu="1500m")
    [fix] = fixes([*cluster, quota(cpu="4")], step)
    assert fix.commands == [
        """kubectl patch resourcequota/team -n default -p '{"spec":{"hard":{"cpu":"5500m"}}}'"""
    ]
    assert fixed([*cluster, quota(cpu="5500m")], step).ok
    assert not fixed([*cluster, quota(cpu="5499m")], step).ok


def test_every_limit_that_a_scale_up_meets_is_raised():
    cluster = [*ZONES, *running(cpu="100m"), quota(cpu="1", pods="5")]
    assert titles(cluster, scale("web", 60)) == [
        "Raise cpu from 1 to 6 and pods from 5 to 60 in the quota team"
    ]


def test_a_quota_that_is_applied_is_changed_in_its_manifest():
    found = fixes([*ZONES, *running()], {"apply": [quota(pods="3"), workload("web", 3, "2")]})
    assert [fix.kind for fix in found] == ["maxUnavailable", "quota"]
    assert (yaml.safe_load(found[1].patch)["spec"], found[1].commands) == (
        {"hard": {"pods": "4"}},
        [],
    )


def test_a_stale_pod_is_deleted_after_the_change():
    new = workload("db", 2, "2", "StatefulSet")
    [fix] = fixes([*ZONES, *stale_stateful_set("64")], {"apply": [new]})
    assert fix.title == "Delete the stale pod db-0"
    assert "run the last command after it" in fix.side_effects[-1]


def test_a_paused_deployment_is_resumed():
    cluster = [*ZONES, *running(spec={"paused": True})]
    [fix] = fixes(cluster, {"apply": [workload("web", 3, "2")]})
    assert fix.commands == ["kubectl rollout resume deployment/web -n default"]


def test_a_fix_must_not_strand_another_workload():
    batch = [workload("batch", 1, "3"), member("batch-1", "n1", "3")]
    cluster = [ZONES[0], *running(["n1"], priority=5), quota(cpu="4"), *batch]
    assert fixes(cluster, scale("web", 2)) == []
    assert len(fixes([*cluster, ZONES[1]], scale("web", 2))) == 1


def test_running_out_of_work_is_said(monkeypatch):
    monkeypatch.setattr(rollouts, "MAX_WORK", 5)
    outcome = fixed([*ZONES, *running(**BY_ZONE)], requesting("web", cpu="2"))
    assert outcome.rollouts[0].fixes == []
    assert "fixes of default/web stopped at its limit" in outcome.notes[-1]


def test_a_fix_must_pass_the_order_that_showed_the_fault_however_little_work_is_left():
    cluster = [*ZONES, *running(**BY_ZONE)]
    context = AnalysisContext(state_of(*cluster), build_engine(), NOW)
    key, seeds = WorkloadKey("default", "Deployment", "web"), []

    def play(sandbox, edits):
        """Only the third order changes the template, which then stalls."""
        seeds.append(sandbox.seed)
        steps = [scale("web", 2), scale("web", 3)]
        steps += [requesting("web", cpu="2")] * (sandbox.seed == 2)
        apply_steps(sandbox, scenario_from({"steps": steps}))

    allowance = Allowance(1_000)
    trials = RolloutTrials(context, key, play, allowance, 12, lambda *_: False)
    assert not trials.works(())
    assert seeds == [0, 1, 2]
    allowance.left = 1_001 - allowance.left
    assert not trials.works((resuming(context.state.objects.get(Deployment, "default/web")),))
