"""Situations that confused operators in public bug reports, and the words that would end it."""

from tests.support.build import HOSTNAME, ZONE, node, pod
from tests.support.builders.plugins import (
    LEAVING,
    ask,
    blockers_on,
    bound,
    listening,
    mounting,
    near,
    node_terms,
    rule,
    scores_of,
    spread_by,
    term,
    web,
)
from tests.support.manifests import container

WEB = {"app": "web"}
ZONED = [node("n1", zone="a"), node("n2", zone="b"), node("n3", zone="c")]


def test_a_cordoned_node_still_counts_for_spreading():
    taint = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
    answer = ask(
        *ZONED[:2],
        node("n3", unschedulable=True, taints=[taint]),
        *(pod(f"web-{on}", on=on, labels=WEB) for on in ("n1", "n2")),
        web(labels=WEB, topologySpreadConstraints=spread_by(HOSTNAME)),
    )
    assert blockers_on(answer)[0][1] == (
        "n1 would have 2 pods with app=web, a skew of 2 where maxSkew is 1 "
        "(now n3: 0, n1: 1, n2: 1); n3 is cordoned but still counts as the emptiest, "
        "since nodeTaintsPolicy is not Honor"
    )


def test_match_label_keys_leave_the_old_revision_out():
    new, old = WEB | {"hash": "new"}, WEB | {"hash": "old"}
    answer = ask(
        *ZONED,
        pod("new-1", on="n1", labels=new),
        *(pod(f"old-{i}", on=on, labels=old) for i, on in enumerate(["n2", "n2", "n3"])),
        web(labels=new, topologySpreadConstraints=spread_by(ZONE, matchLabelKeys=["hash"])),
    )
    assert blockers_on(answer, "n2") == []
    assert blockers_on(answer)[0][1] == (
        "a would have 2 pods with app=web, hash=new, a skew of 2 where maxSkew is 1 "
        "(now b: 0, c: 0, a: 1); matchLabelKeys leaves out pods with another hash"
    )


def test_a_finished_init_container_still_holds_its_request():
    spec = {"initContainers": [container({"cpu": "2500m"}, name="prepare")]}
    spec["requests"] = {"cpu": "50m"}
    assert blockers_on(ask(node("n1"), pod("builder", on="n1", **spec), web(**spec)))[0][1] == (
        "needs 2.5 CPU (for its init container prepare), 1.5 of 4 free; default/builder holds "
        "the most, 2.5 (for its init container prepare, even once that has finished)"
    )


def test_a_port_without_a_host_ip_is_held_on_every_address():
    answer = ask(
        *ZONED,
        pod("any", on="n1", containers=listening(9000)),
        pod("same", on="n2", containers=listening(9000, hostIP="192.0.2.11")),
        pod("other", on="n3", containers=listening(9000, hostIP="192.0.2.10")),
        web(containers=listening(9000, hostIP="192.0.2.11")),
    )
    held = "needs host port 192.0.2.11:9000/TCP, which is held by"
    assert blockers_on(answer)[0][1] == f"{held} default/any on every address (no hostIP)"
    assert blockers_on(answer, "n2")[0][1] == f"{held} default/same on 192.0.2.11"
    assert answer.decision.node == "n3"


def test_two_affinity_terms_must_be_met_by_one_pod():
    answer = ask(
        node("n1"),
        pod("queue", on="n1", labels={"queue": "on"}),
        pod("store", on="n1", labels={"store": "on"}),
        web(affinity=near(term(queue="on"), term(store="on"))),
    )
    assert blockers_on(answer) == [
        (
            "no single pod with queue=on and store=on on the same node",
            "needs a pod with queue=on and store=on on this node; different pods there match "
            "each term, but one and the same pod must match all required terms",
        )
    ]


def test_volumes_in_two_zones_leave_no_node():
    def in_zone(name, zone):
        return bound(name, nodeAffinity={"required": node_terms(rule(ZONE, "In", zone))})

    volumes = *in_zone("source", "a"), *in_zone("scratch", "b")
    answer = ask(*ZONED, *volumes, web(volumes=mounting("source", "scratch")))
    assert blockers_on(answer)[0][1] == (
        f"cannot reach the volume pv-scratch of claim scratch: needs {ZONE}=b, has {ZONE}=a; "
        "no node can reach both it and the volume of claim source"
    )


def test_a_small_image_on_few_nodes_is_worth_almost_nothing():
    images = [{"names": ["app:latest"], "sizeBytes": 70 * 2**20}]
    answer = ask(node("n1", status={"images": images}), node("n2"), web())
    assert scores_of(answer, "ImageLocality")["n1"] == (
        1,
        "has app:latest (70Mi, on 1 of 2 nodes); scaled by that share of nodes it counts as 35Mi, "
        "where 23Mi scores 0 and 1000Mi scores 100",
    )


def test_a_terminating_pod_keeps_its_slot_and_a_finished_one_does_not():
    answer = ask(
        *(node(name, extra={"pods": "1"}) for name in ("n1", "n2")),
        pod("leaving", on="n1", meta=LEAVING),
        pod("done", on="n2", status={"phase": "Succeeded"}),
        web(),
    )
    assert answer.decision.node == "n2"
    assert blockers_on(answer)[0][1] == (
        "holds 1 pod of at most 1 (finished ones not counted), including default/leaving: "
        "a terminating pod keeps its slot until it is gone"
    )
