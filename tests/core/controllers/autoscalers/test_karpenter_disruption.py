"""Why Karpenter leaves the node `n`. Its pods would fit on `home`, which no autoscaler manages."""

import pytest

from scheduler_core.disruption.check import DO_NOT_DISRUPT, SAFE_TO_EVICT, SCALE_DOWN_DISABLED
from scheduler_core.model.event import Event
from scheduler_core.model.karpenter import CAPACITY_TYPE, INITIALIZED
from scheduler_core.model.node import INSTANCE_TYPE
from tests.support.build import HOSTNAME, node, pod, state_of
from tests.support.builders.autoscalers import (
    instance_type,
    instance_types,
    node_claim,
    node_pool,
    pool_node,
    rule,
)
from tests.support.builders.capacity import budget, of, replica
from tests.support.builders.scale_down import (
    SCRATCH,
    judged,
    karpenter_event,
    reasons_of,
    seconds_ago,
    with_annotation,
    with_meta,
)

HOME, N, WEB = node("home", cpu="16", zone="a"), pool_node("n"), replica("web-1", "n")
DOWN = {"conditions": [{"type": "Ready", "status": "Unknown"}]}
DISRUPTED = [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]
STRICT = budget("web", minAvailable=1)
SICK = replica("web-1", "n", status={"conditions": [{"type": "Ready", "status": "False"}]})


def under(*manifests, n=N, **disruption):
    return judged(HOME, n, node_pool(disruption=disruption), *manifests)


def protected(value, seconds=600, **fields):
    made = replica("web-1", "n", status={"startTime": seconds_ago(seconds)}, **fields)
    return with_annotation(made, DO_NOT_DISRUPT, value)


def claim(*conditions, status=None, **spec):
    reached = ("Launched", "Registered", "Initialized", *conditions)
    return node_claim("c", reached=reached, status={"nodeName": "n"} | (status or {}), **spec)


def test_a_node_whose_pods_fit_elsewhere_goes():
    assert under(WEB).verdict == (
        "Nothing keeps it. Karpenter should remove it, as its 1 pod would fit on other nodes."
    )
    assert under(replica("agent-1", "n", kind="DaemonSet")).verdict.endswith("as it is empty.")
    assert judged(HOME, N, WEB) is None


POD_RULES = {
    "do-not-disrupt": ([protected("true")], ["annotation"]),
    "do-not-disrupt on a daemon": ([protected("true", kind="DaemonSet")], ["annotation"]),
    "a duration that lasts": ([protected("30m")], ["annotation"]),
    "a duration that is over": ([protected("5m")], []),
    "a duration before the start": ([with_annotation(WEB, DO_NOT_DISRUPT, "5m")], ["annotation"]),
    "another value": ([protected("yes")], []),
    "a terminating pod": ([with_meta(protected("true"), deletionTimestamp=seconds_ago(1))], []),
    "an emptyDir": ([replica("web-1", "n", volumes=SCRATCH)], []),
    "a bare pod": ([pod("bare", on="n")], []),
    "a system pod": ([with_meta(WEB, namespace="kube-system")], []),
    "a PDB that allows none": ([WEB, STRICT], ["budget"]),
    "a PDB that allows one of two": ([WEB, replica("web-2", "n"), STRICT], []),
    "two PDBs that both allow it": (
        [WEB, budget("web", minAvailable=0), with_meta(budget("web", minAvailable=0), name="b")],
        ["budget"],
    ),
    "an unhealthy pod": ([SICK, STRICT], ["budget"]),
    "an unhealthy pod that may always go": (
        [SICK, budget("web", minAvailable=1, unhealthyPodEvictionPolicy="AlwaysAllow")],
        [],
    ),
    "a pod that it never evicts": (
        [replica("web-1", "n", tolerations=[{"operator": "Exists"}]), STRICT],
        [],
    ),
}


@pytest.mark.parametrize(("manifests", "reasons"), POD_RULES.values(), ids=POD_RULES)
def test_what_a_pod_does_to_its_node(manifests, reasons):
    found = under(*manifests)
    assert (reasons_of(found), found.outcome) == (reasons, "stays" if reasons else "removed")


def test_every_reason_is_told_and_the_lasting_one_first():
    found = under(protected("30m"), n=pool_node("n", labels={INITIALIZED: ""}))
    assert found.verdict == (
        f"Karpenter keeps it: default/web-1 has {DO_NOT_DISRUPT} for another 20 min. "
        "There is 1 more reason."
    )
    assert reasons_of(found) == ["annotation", "starting"]


def test_only_its_own_annotations_count():
    assert reasons_of(under(n=with_annotation(N, DO_NOT_DISRUPT))) == ["annotation"]
    marked = with_annotation(WEB, SAFE_TO_EVICT, "false")
    found = under(marked, n=with_annotation(N, SCALE_DOWN_DISABLED))
    assert found.outcome == "removed"
    assert f"does not heed {SCALE_DOWN_DISABLED} and {SAFE_TO_EVICT}" in found.notes[0]


def test_the_consolidation_policy():
    assert (
        "WhenEmpty, and the node has 1 pod" in under(WEB, consolidationPolicy="WhenEmpty").verdict
    )
    assert under(consolidationPolicy="WhenEmpty").outcome == "removed"
    assert reasons_of(under(consolidateAfter="Never")) == ["policy"]


def test_consolidate_after_counts_from_the_last_pod_that_came_or_went():
    recent = claim(status={"lastPodEventTime": seconds_ago(120)})
    found = under(recent, consolidateAfter="5m")
    assert (found.outcome, "for another 3 min" in found.verdict) == ("waits", True)
    assert under(recent, consolidateAfter="1m").outcome == "removed"
    conditions = [{"type": "Initialized", "status": "True", "lastTransitionTime": seconds_ago(60)}]
    assert under(claim(status={"conditions": conditions}), consolidateAfter="5m").outcome == "waits"


def window(schedule, duration):
    return {"nodes": "0", "schedule": schedule, "duration": duration}


# It is Sunday, 1 June, at noon.
BUDGETS = {
    "none allowed": ({"nodes": "0"}, "stays", "allows no node to go."),
    "another reason": ({"nodes": "0", "reasons": ["Drifted", "Empty"]}, "removed", ""),
    "its reason": ({"nodes": "0%", "reasons": ["Underutilized"]}, "stays", "no Underutilized node"),
    "rounded up": ({"nodes": "1%"}, "removed", ""),
    "in its window": (window("0 9 * * *", "8h"), "waits", "for another 5 h"),
    "as its window opens": (window("0 12 * * *", "10m"), "waits", "for another 10 min"),
    "as its window closes": (window("0 9 * * *", "3h"), "removed", ""),
    "on weekdays": (window("0 9 * * mon-fri", "8h"), "removed", ""),
    "windows that touch": (window("0 9,13 * * ?", "4h"), "waits", "for another 5 h"),
    "windows without end": (window("@daily", "24h"), "stays", "allows no node to go."),
    "a day with a step, or a weekday": (window("0 9 */2 * mon", "8h"), "waits", "5 h"),
    "an invalid schedule": (window("0 9 * * 7", "1h") | {"reasons": ["Empty"]}, "stays", "invalid"),
    "an hour out of range": (window("0 25 * * *", "1h"), "stays", "not a cron schedule"),
}


@pytest.mark.parametrize(("entry", "outcome", "words"), BUDGETS.values(), ids=BUDGETS)
def test_disruption_budgets(entry, outcome, words):
    found = under(WEB, budgets=[{"nodes": "5"}, entry])
    assert (found.outcome, words in found.verdict) == (outcome, True)


@pytest.mark.parametrize("fields", [{"status": DOWN}, {"taints": DISRUPTED}])
def test_nodes_that_are_down_or_leaving_use_the_budget_up(fields):
    other = pool_node("other", **fields)
    assert "allows 1 node at a time, and 1 is not Ready or being" in under(other).verdict
    assert under(other, *(pool_node(f"m{i}") for i in range(9))).outcome == "removed"
    assert under(pool_node("new", labels={INITIALIZED: ""}, **fields)).outcome == "removed"


def test_a_static_pool_keeps_its_replicas():
    assert reasons_of(judged(N, node_pool(replicas=1))) == ["minimum"]
    assert judged(N, pool_node("m"), node_pool(replicas=1)).outcome == "removed"


def test_a_nomination_lasts_twenty_seconds():
    def nominated(seconds):
        message = "Pod should schedule on: nodeclaim/c, node/n"
        return under(karpenter_event("Nominated", message, "Pod", "web-2", seconds))

    assert "meant for the Pending pod default/web-2" in nominated(15).verdict
    assert nominated(25).outcome == "removed"


def test_a_node_needs_a_node_claim_and_a_pool():
    served = with_meta(pool_node("m"), resourceVersion="1")
    assert judged(N, served, claim(), node_pool(), name="m").outcome == "unmanaged"
    assert judged(N, claim()).outcome == "not judged"
    assert "its NodePool, general, is gone" in judged(N, claim(), node_pool("other")).verdict


def test_a_drain_that_has_begun_waits_for_a_pdb():
    found = under(WEB, STRICT, n=pool_node("n", taints=DISRUPTED))
    assert found.verdict.startswith("Karpenter is removing it, but the drain waits: default/web-1")


def test_drift_and_expiry():
    assert "drifted" in under(WEB, claim("Drifted"), consolidateAfter="Never").verdict
    assert under(WEB, STRICT, claim("Drifted")).outcome == "stays"
    assert under(WEB, STRICT, claim("Drifted", terminationGracePeriod="1h")).outcome == "replaced"
    assert under(claim(expireAfter="31m")).notes[0].startswith("It expires in 30 min.")


def test_a_node_is_replaced_only_by_a_cheaper_one():
    cluster = N, node_pool(), instance_types()
    assert judged(*cluster, WEB).verdict == (
        "Nothing keeps it. Karpenter should replace it with a cheaper small (on-demand), at a "
        "price of 0.1."
    )
    assert "costs less than its 0.2" in judged(*cluster, replica("web-1", "n", "3")).verdict
    varied = node_pool("general", rule(INSTANCE_TYPE, operator="Exists", minValues=2))
    assert "minValues" in judged(N, varied, instance_types(), WEB).verdict


def test_a_type_is_cheaper_only_if_it_is_in_every_zone():
    small = instance_type("small", 2, 0.1, zones="a")
    small["offerings"] += instance_type("small", 2, 0.3, zones="b")["offerings"]
    types = instance_types(small, instance_type("medium", 4, 0.2))
    assert reasons_of(judged(N, node_pool(), types, WEB)) == ["price"]


def test_without_prices_a_replacement_is_not_judged():
    found = judged(N, node_pool(), WEB)
    assert (found.outcome, "the instance types' prices" in found.verdict) == ("not judged", True)


def test_spot_replaces_on_demand_but_not_spot():
    types = instance_types(
        instance_type("small", 2, 0.3, spot=0.01), instance_type("medium", 4, 0.2, spot=0.1)
    )
    assert "small (spot)" in judged(N, node_pool(), types, WEB).verdict
    spot = pool_node("n", labels={CAPACITY_TYPE: "spot"})
    assert "spot-to-spot" in judged(spot, node_pool(), types, WEB).verdict


def test_a_pod_with_no_other_place():
    tied = replica("web-1", "n", nodeSelector={"disk": "ssd"})
    found = under(tied, instance_types(), n=pool_node("n", labels={"disk": "ssd"}))
    assert "no other node takes 1 pod of default/web, nor would a new one (general" in found.verdict


def test_one_node_is_never_replaced_by_two():
    pods = replica("web-1", "n", "2"), replica("web-2", "n", "2")
    types = instance_types(instance_type("small", 2, 0.01))
    assert "its pods need 2 new nodes" in judged(N, node_pool(), types, *pods).verdict


def test_a_preference_keeps_pods_apart():
    term = {"weight": 1, "podAffinityTerm": {"topologyKey": HOSTNAME, "labelSelector": of("web")}}
    shy = {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}
    pods = (replica(f"web-{name}", name, "3", affinity=shy) for name in ("n", "home"))
    assert reasons_of(under(*pods, instance_types())) == ["price"]


def test_no_pod_is_moved_to_a_node_that_is_still_starting():
    found = judged(N, node_pool(), WEB, node_claim("coming"))
    assert "would go to coming, which is not initialised yet" in found.verdict


def test_its_own_words_are_kept_and_those_of_others_are_not():
    events = [
        karpenter_event("Unconsolidatable", "Can't replace with a cheaper node"),
        karpenter_event("Unconsolidatable", "older", seconds=900),
        karpenter_event("Unconsolidatable", "the same again", kind="NodeClaim"),
        karpenter_event("DisruptionBlocked", "Node isn't initialized", seconds=600),
        karpenter_event("DisruptionBlocked", "token=secret", by="somebody"),
    ]
    assert [each.text for each in under(*events).said] == ["Can't replace with a cheaper node"]
    assert len(state_of(*events).objects.of(Event)) == 3
