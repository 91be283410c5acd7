"""A policy of one strategy, and its plan in a few words."""

from scheduler_core import build_engine
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.rebalance.planner import make_plan
from scheduler_core.rebalance.policy import policy_from
from scheduler_core.rebalance.strategies import STRATEGIES
from tests.support.build import NOW, node, state_of
from tests.support.builders.what_if import member

LOPSIDED = [node("n1"), node("n2"), *(member(f"app{i}-1", "n1", "900m") for i in range(4))]


def document(strategy, evictor=None, **args):
    configs = [{"name": "DefaultEvictor", "args": evictor or {}}, {"name": strategy, "args": args}]
    plugins = {STRATEGIES[strategy].point: {"enabled": [strategy]}}
    profile = {"name": "main", "pluginConfig": configs, "plugins": plugins}
    return {
        "apiVersion": "descheduler/v1alpha2",
        "kind": "DeschedulerPolicy",
        "profiles": [profile],
    }


EVEN = document("LowNodeUtilization", thresholds={"cpu": 20}, targetThresholds={"cpu": 50})


def planned(policy, *manifests, leave_out=(), **options):
    return make_plan(
        policy_from(policy),
        AnalysisContext(state_of(*manifests), build_engine(), NOW, **options),
        leave_out,
    )


def verdicts(plan):
    return {e.pod.partition("/")[2]: (e.obstacle or e.verdict, e.to) for e in plan.candidates}
