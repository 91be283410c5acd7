from scheduler_core.framework.results import Victim
from tests.support.build import node, pod
from tests.support.builders.plugins import LEAVING, ask, cases, configured, refusal, web
from tests.support.manifests import manifest

PLUGIN, NODES = "DefaultPreemption", [node("n1"), node("n2")]
LOWEST = -(2**31)


def tenant(name, on, priority, cpu="4", hour=1, **fields):
    status = {"startTime": f"2025-06-01T0{hour}:00:00Z"} | fields.pop("status", {})
    fields |= {"labels": {"app": name}, "requests": {"cpu": cpu}, "priority": priority}
    return pod(name, on=on, status=status, **fields)


def urgent(cpu="4", **fields):
    return web(requests={"cpu": cpu}, priority=1000, **fields)


def budget(app, allowed=0):
    spec, status = {"selector": {"matchLabels": {"app": app}}}, {"disruptionsAllowed": allowed}
    return manifest("policy/v1", "PodDisruptionBudget", app, spec=spec, status=status)


# In each, n2 wins, though the rules that follow would mostly choose n1.
RULES = {
    "the fewest disruption budget violations": [
        tenant("a", "n1", 1),
        budget("a"),
        tenant("b", "n2", 9),
    ],
    "the lowest priority of the top victim": [
        tenant("a", "n1", 9),
        tenant("b", "n2", 1, "2"),
        tenant("c", "n2", 1, "2"),
    ],
    "the fewest and lowest-priority victims in sum": [
        tenant("a", "n1", 9, "2", hour=5),
        tenant("b", "n1", 5, "2"),
        tenant("c", "n2", 9, "2"),
        tenant("d", "n2", 1, "2"),
    ],
    "the fewest victims": [
        tenant("a", "n1", 9, "2", hour=5),
        tenant("b", "n1", LOWEST, "2"),
        tenant("c", "n2", 9),
    ],
    "the most recently started top victim": [tenant("a", "n1", 1), tenant("b", "n2", 1, hour=2)],
}


@cases("rule", {rule: rule for rule in RULES})
def test_the_rule_that_picks_the_node_is_named(rule):
    preemption = ask(*NODES, *RULES[rule], urgent()).decision.preemption
    assert preemption.rule == rule
    assert [(c.node, c.lost_on) for c in preemption.candidates] == [("n2", ""), ("n1", rule)]


def test_a_tie_and_a_lone_candidate_are_shown_as_such():
    tenants = tenant("a", "n1", 1), tenant("b", "n2", 1)
    assert ask(*NODES, *tenants, urgent()).decision.preemption.rule.startswith("a tie")
    assert ask(NODES[0], tenants[0], urgent()).decision.preemption.rule == "the only candidate"


OLD, YOUNG = tenant("old", "n1", 1, "2"), tenant("young", "n1", 1, "2", hour=2)
VICTIMS = {
    "the lower priority goes": ([OLD, tenant("big", "n1", 2, "2", hour=2)], "2", [("old", 1)]),
    "among equals the younger goes": ([OLD, YOUNG], "2", [("young", 1)]),
    "a budget gets its pod spared": ([OLD, YOUNG, budget("young")], "2", [("old", 1)]),
    "a budget with room does not": ([OLD, YOUNG, budget("young", 1)], "2", [("young", 1)]),
    "a budget is broken if need be": (
        [OLD, YOUNG, budget("young")],
        "4",
        [("old", 1), ("young", 1, ("default/young",))],
    ),
}


@cases(("tenants", "cpu", "victims"), VICTIMS)
def test_victims(tenants, cpu, victims):
    chosen = ask(NODES[0], *tenants, urgent(cpu)).decision.preemption.chosen
    assert chosen.victims == tuple(Victim(f"default/{name}", *rest) for name, *rest in victims)
    assert chosen.violations == sum(bool(victim.budgets) for victim in chosen.victims)


EVICTED = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
NO_NODE = "0/1 nodes are available: 1"
NO_PREEMPTION = {
    "its policy": (
        [tenant("a", "n1", 1), urgent(preemptionPolicy="Never")],
        "not eligible due to preemptionPolicy=Never.",
    ),
    "its victim is still leaving": (
        [
            tenant("a", "n1", 1, meta=LEAVING, status={"conditions": [EVICTED]}),
            urgent(status={"nominatedNodeName": "n1"}),
        ],
        "not eligible due to a terminating pod on the nominated node.",
    ),
    "equal priority": (
        [tenant("a", "n1", 1000), urgent()],
        f"{NO_NODE} No preemption victims found for incoming pod.",
    ),
    "too small a node": (
        [tenant("a", "n1", 1), urgent("5")],
        f"{NO_NODE} Preemption is not helpful for scheduling.",
    ),
    "too few victims": (
        [OLD, tenant("a", "n1", 1000, "2"), urgent()],
        f"{NO_NODE} Insufficient cpu.",
    ),
}


@cases(("pods", "why"), NO_PREEMPTION)
def test_why_nothing_is_preempted(pods, why):
    decision = ask(NODES[0], *pods).decision
    assert decision.outcome == "unschedulable"
    assert decision.message.endswith(f"preemption: {why}")


def test_an_explanation_tries_every_node_and_knows_where_kube_scheduler_stops():
    engine = configured(PLUGIN, {"minCandidateNodesAbsolute": 1})
    answer = ask(*NODES, tenant("a", "n1", 2), tenant("b", "n2", 1), urgent(), engine=engine)
    preemption = answer.decision.preemption
    assert (len(preemption.candidates), preemption.upstream_limit) == (2, 1)


REFUSED = {
    "both 0": ({"minCandidateNodesPercentage": 0, "minCandidateNodesAbsolute": 0}),
    "above 100": ({"minCandidateNodesPercentage": 101}),
}


@cases("args", REFUSED)
def test_bad_arguments(args):
    assert refusal(PLUGIN, args).startswith("minCandidateNodesPercentage: ")
