import pytest

from tests.core.rebalance.selecting import (
    LOCAL,
    TWO,
    finding,
    names,
    objection,
    replica,
    replicas,
    selection,
    shunning,
    spared,
)
from tests.support.build import ZONE, node

ANTI = {"RemovePodsViolatingInterPodAntiAffinity": {}}
ZONES = [node("n1", zone="a"), node("n2", zone="a"), node("n3", zone="b")]
AWAY = replica("web", affinity=shunning("db", ZONE))
ELSEWHERE = replica("db", meta={"namespace": "other"})
CONFLICTS = {
    "the last one stays": (replicas("web", [3], affinity=shunning("web")), ["web-1", "web-2"]),
    "the carrier goes": ([AWAY, replica("db", "n2", volumes=LOCAL)], ["web"]),
    "another zone": ([AWAY, replica("db", "n3")], []),
    "a finished pod": ([AWAY, replica("db", status={"phase": "Succeeded"})], []),
    "another namespace": ([AWAY, ELSEWHERE], []),
    "a listed one": (
        [replica("web", affinity=shunning("db", namespaces=["other"])), ELSEWHERE],
        ["web"],
    ),
    "no such label": (replicas("web", [2], affinity=shunning("web", "rack")), []),
}


@pytest.mark.parametrize(("pods", "taken"), CONFLICTS.values(), ids=CONFLICTS)
def test_anti_affinity(pods, taken):
    assert names(selection([*ZONES, *pods], **ANTI)) == taken


def test_a_protected_pod_stays_and_its_partner_goes():
    rule = {"affinity": shunning("web")}
    chosen = selection(
        [*TWO, replica("web-1", volumes=LOCAL, **rule), replica("web-2", **rule)], **ANTI
    )
    assert (names(chosen), list(spared(chosen))) == (["web-2"], ["web-1"])
    assert finding(chosen) == (
        "Of 2 pods with a required anti-affinity, 2 pods break it; 1 pod is selected and 1 spared."
    )


@pytest.mark.parametrize(
    ("pods", "to", "why"),
    [
        ([AWAY, replica("db")], "n3", ""),
        ([AWAY, replica("db")], "n2", "it would break its anti-affinity on n2 too"),
        (
            [replica("web", affinity=shunning("web"))],
            "n3",
            "its anti-affinity holds on n1 as things stand",
        ),
    ],
)
def test_the_goal_for_anti_affinity(pods, to, why):
    assert objection([*ZONES, *pods], "web", to, **ANTI) == why
