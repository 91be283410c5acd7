"""Each behaviour on one node, with its words."""

import pytest

from scheduler_core.model.errors import InputError
from tests.support.build import HOSTNAME, ZONE, engine_of, explain, node, pod
from tests.support.builders.devices import (
    ATTRIBUTE,
    BIG,
    DRA,
    HOME,
    NUMA,
    ask,
    claim,
    device,
    device_class,
    device_slice,
    gpus,
    held,
    user,
)
from tests.support.manifests import SERVED, manifest

FOUR = device_slice("n1", gpus(4))
MIXED = device_slice("n1", [device("big"), device("small", "16Gi")])
TWICE = [device_slice("n1", gpus(1), part=part, of=2) for part in (0, 1)]
FIRST, ABSENT = f"{ATTRIBUTE}.numa == 0", f"{ATTRIBUTE}.absent"


def on_n1(*objects, pod=None, **options):
    cluster = [node("n1", zone="a"), device_class(), pod or user(), *objects]
    return explain("web", *cluster, **options)


def in_zone(zone):
    rule = {"key": ZONE, "operator": "In", "values": [zone]}
    reach = {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}
    return device_slice("fabric", gpus(1), nodeSelector=reach)


def with_timeout(text):
    entry = {"name": "DynamicResources", "args": {"filterTimeout": text}}
    return engine_of(profiles=[{"pluginConfig": [entry]}])


FITS = {
    "a count": [FOUR, claim(ask(4))],
    "all that match": [FOUR, held("n1", "gpu-3"), claim(ask("All", FIRST))],
    "a later alternative": [FOUR, claim([ask(5), ask(2)])],
    "an alternative within the limit": [device_slice("n1", gpus(40)), claim([ask(33), ask(32)])],
    "backtracking between requests": [MIXED, claim(ask(), ask(1, BIG))],
    "backtracking to another NUMA node": [
        FOUR, held("n1", "gpu-0"), claim(ask(2), constraints=[NUMA])
    ],
    "a constraint on one request": [
        FOUR, claim(ask(2), ask(2), constraints=[NUMA | {"requests": ["r1"]}])
    ],
    "admin access to a taken device": [FOUR, held("n1", "gpu-0"), claim(ask(4, adminAccess=True))],
    "admin access takes nothing": [FOUR, held("n1", "gpu-0", adminAccess=True), claim(ask(4))],
    "a slice for all nodes": [device_slice("fabric", gpus(1), allNodes=True), claim(ask())],
    "a slice for the zone": [in_zone("a"), claim(ask())],
    "an incomplete pool": [device_slice("n1", gpus(1), of=2), claim(ask())],
    "a fault that is never reached": [
        device_slice("n1", [device("a", absent=True), device("b")]), claim(ask(1, ABSENT))
    ],
    "a valid pool beside an invalid one": [
        *TWICE, device_slice("spare", gpus(1), nodeName="n1"), claim(ask())
    ],
    "a claim allocated here": [FOUR, held("n1", "gpu-0", name="job", by=["other"])],
    "a claim for nothing": [claim()],
}  # fmt: skip


@pytest.mark.parametrize("objects", FITS.values(), ids=FITS)
def test_the_pod_fits(objects):
    assert on_n1(*objects).decision.node == "n1"


UNMET = {
    "no slices": (
        [in_zone("b"), claim(ask())],
        "no device of class gpu",
        "claim job needs 1 of class gpu; no ResourceSlice offers the node a device",
    ),
    "another driver": (
        [device_slice("n1", gpus(2), driver="nic.example.com"), claim(ask())],
        "no device of class gpu",
        "claim job needs 1 of class gpu; the node has 2 devices, none of that class",
    ),
    "no match": (
        [device_slice("n1", gpus(4, memory="24Gi")), claim(ask(1, BIG))],
        "no device of class gpu with memory>=40Gi",
        "claim job needs 1 of class gpu with memory>=40Gi; the node has 4, none matching",
    ),
    "too few": (
        [MIXED, claim(ask(2, BIG))],
        "fewer than 2 devices of class gpu with memory>=40Gi",
        "claim job needs 2 of class gpu with memory>=40Gi; 1 matches, 1 free",
    ),
    "too few free": (
        [FOUR, held("n1", "gpu-0", "gpu-1", "gpu-2"), claim(ask(2))],
        "fewer than 2 free devices of class gpu",
        "claim job needs 2 of class gpu; 4 match, 1 free (held by default/held)",
    ),
    "none free": (
        [MIXED, held("n1", "big"), held("n1", "small", name="other"), claim(ask(1, BIG))],
        "no free device of class gpu with memory>=40Gi",
        "claim job needs 1 of class gpu with memory>=40Gi; "
        "1 matches, 0 free (held by default/held)",
    ),
    "all, but one is taken": (
        [FOUR, held("n1", "gpu-3"), claim(ask("All"))],
        "not every device of class gpu free",
        "claim job needs all of class gpu; 4 match, 3 free (held by default/held)",
    ),
    "only the newest generation counts": (
        [FOUR, device_slice("n1", gpus(1), generation=2, of=2), claim(ask(2))],
        "fewer than 2 devices of class gpu",
        "claim job needs 2 of class gpu; 1 matches, 1 free; "
        "pool gpu.example.com/n1 has 1 of its 2 slices",
    ),
    "no alternative": (
        [FOUR, claim([ask(33), ask(5)])],
        "no alternative of device request r0 available",
        "claim job needs 33 of class gpu; a claim holds at most 32; "
        "or 5 of class gpu; 4 match, 4 free",
    ),
    "requests compete": (
        [device_slice("n1", gpus(31)), claim(ask(16), ask(16))],
        "too few free devices for all requests at once",
        "needs 16 of class gpu and 16 of class gpu; "
        "each would fit alone, but not all from the 31 free that match",
    ),
    "NUMA nodes differ": (
        [FOUR, held("n1", "gpu-0", "gpu-2"), claim(ask(2), constraints=[NUMA])],
        "no 2 free devices share numa",
        "no 2 free devices share numa: "
        "claim job needs 2 of class gpu (free: 1 with numa=0 and 1 with numa=1)",
    ),
    "the attribute is absent": (
        [MIXED, claim(ask(), constraints=[NUMA])],
        "no free device has numa",
        "no free device has numa: claim job needs 1 of class gpu (free: 2 without numa)",
    ),
    "true is not 1": (
        [
            device_slice("n1", [device("a", numa=1), device("b", numa=True)]),
            claim(ask(), ask(), constraints=[NUMA]),
        ],
        "too few free devices share numa",
        "too few free devices share numa: claim job needs "
        "1 of class gpu (free: 1 with numa=1 and 1 with numa=true) and "
        "1 of class gpu (free: 1 with numa=1 and 1 with numa=true)",
    ),
}


@pytest.mark.parametrize(("objects", "caption", "detail"), UNMET.values(), ids=UNMET)
def test_a_shortage_is_put_into_words(objects, caption, detail):
    explanation = on_n1(*objects)
    [blocker] = explanation.report(0).blockers
    assert (blocker.caption, blocker.detail) == (caption, detail)
    assert explanation.decision.message == (
        "0/1 nodes are available: 1 cannot allocate all claims. still not schedulable, "
        "preemption: 0/1 nodes are available: 1 Preemption is not helpful for scheduling."
    )


def test_every_request_that_fails_is_named_also_on_a_node_rejected_before():
    blockers = (
        on_n1(FOUR, claim(ask(5), ask(6)), pod=user(requests={"cpu": "9"})).report(0).blockers
    )
    assert [blocker.caption for blocker in blockers[1:]] == [
        "fewer than 5 devices of class gpu",
        "fewer than 6 devices of class gpu",
    ]


def test_a_selector_that_the_library_cannot_answer_leaves_the_pod_not_judged():
    decision = on_n1(FOUR, claim(ask(1, 'device.driver.find("gpu") == "gpu"'))).decision
    assert decision.node is None
    assert decision.doubt == (
        "selector #0 of claim default/job has the function find(), which kscheduler does not model"
    )


ERRORS = {
    "a selector fails": (
        [FOUR, claim(ask(1, BIG, ABSENT))],
        "claim default/job: selector #1: CEL runtime error: no such key: absent",
    ),
    "too many devices": (
        [claim(ask(30), ask(3))],
        "claim default/job: number of requested devices 33 exceeds the claim limit of 32",
    ),
    "an invalid pool": ([*TWICE, claim(ask())], "pool n1 is invalid: duplicate device name gpu-0"),
    "an invalid pool without a match": (
        [*TWICE, claim(ask(1, "false"))],
        "pool n1 is invalid: duplicate device name gpu-0",
    ),
    "all of an invalid pool": (
        [*TWICE, claim(ask("All"))],
        "claim default/job, request r0: asks for all devices, "
        "but resource pool gpu.example.com/n1 is currently invalid",
    ),
    "all of an incomplete pool": (
        [TWICE[0], claim(ask("All"))],
        "claim default/job, request r0: asks for all devices, "
        "but resource pool gpu.example.com/n1 is currently being updated",
    ),
    "all against a constraint": (
        [FOUR, claim(ask("All"), constraints=[NUMA])],
        "claim default/job, request r0: cannot add device gpu.example.com/n1/gpu-2 "
        "because a claim constraint would not be satisfied",
    ),
}


@pytest.mark.parametrize(("objects", "error"), ERRORS.values(), ids=ERRORS)
def test_a_fault_fails_the_attempt(objects, error):
    decision = on_n1(*objects).decision
    assert decision.failed
    assert decision.message == f'running "DynamicResources" filter plugin: {error}'


def test_a_fault_on_a_node_rejected_before_does_not_count():
    other = [node("n2", unschedulable=True), device_slice("n2", [device("bare")])]
    assert on_n1(FOUR, claim(ask(1, FIRST)), *other).decision.node == "n1"


def test_a_missing_class_turns_the_pod_away():
    decision = on_n1(FOUR, claim([ask(), ask(of="tpu")])).decision
    assert decision.blockers[0].caption == (
        "claim job asks for the DeviceClass tpu, which does not exist"
    )
    assert decision.message.startswith(
        "0/1 nodes are available: request r0/s1: device class tpu does not exist. no new claims"
    )


def from_template(made=None, **fields):
    status = {"resourceClaimStatuses": [{"name": "c0"} | made]} if made is not None else {}
    entry = {"name": "c0", "resourceClaimTemplateName": "one"}
    return pod("web", resourceClaims=[entry], status=status, **fields)


def owned_by(uid):
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "web", "uid": uid, "controller": True}
    return claim(ask(), meta={"ownerReferences": [owner]})


TEMPLATE = manifest(DRA, "ResourceClaimTemplate", "one", HOME, spec={"spec": claim(ask())["spec"]})
MADE = {"resourceClaimName": "job"}
GATED = {
    "no claim": (user(), [], "there is no ResourceClaim job in namespace default"),
    "deleting": (
        user(),
        [claim(ask(), meta={"deletionTimestamp": "2025-01-01T00:00:00Z"})],
        "its ResourceClaim job is being deleted",
    ),
    "another's": (
        from_template(MADE),
        [owned_by("uid-old")],
        "the ResourceClaim job was not made for this pod, which is not its owner",
    ),
    "not made yet": (
        from_template(meta=SERVED),
        [TEMPLATE],
        "kube-controller-manager has not yet made its claim from the template one",
    ),
    "hand-written": (
        from_template(),
        [TEMPLATE],
        "its claim is made from the template one only once the pod is created; to see whether it "
        "would fit, give it a ResourceClaim with that spec by resourceClaimName",
    ),
    "no template": (
        from_template(meta=SERVED),
        [],
        "it has no claim for c0, and no ResourceClaimTemplate one to make one from is known in "
        "namespace default",
    ),
}


@pytest.mark.parametrize(("waiting", "objects", "caption"), GATED.values(), ids=GATED)
def test_a_claim_that_is_not_ready_holds_the_pod_back(waiting, objects, caption):
    decision = on_n1(FOUR, *objects, pod=waiting).decision
    assert (decision.outcome, decision.blockers[0].caption) == ("gated", caption)


def test_a_template_leads_to_the_claim_in_the_status():
    assert on_n1(FOUR, owned_by("uid-web"), pod=from_template(MADE)).decision.node == "n1"
    assert on_n1(owned_by("uid-web"), pod=from_template(MADE)).decision.outcome == "unschedulable"
    assert on_n1(pod=from_template({})).decision.node == "n1"


ELSEWHERE = {
    "unused": ([], "nothing else uses it, so it may be freed", "deallocation of"),
    "the pod's own": (["web"], "nothing else uses it, so it may be freed", "deallocation of"),
    "shared": (["web", "db"], "it is in use by db", "still not schedulable"),
}


@pytest.mark.parametrize(("users", "fate", "remedy"), ELSEWHERE.values(), ids=ELSEWHERE)
def test_a_claim_allocated_elsewhere(users, fate, remedy):
    explanation = on_n1(held("n2", "gpu-0", name="job", by=users))
    [blocker] = explanation.report(0).blockers
    assert blocker.caption == "no access to the devices already allocated to claim job"
    assert blocker.detail == (
        "claim job already has devices that this node cannot reach (needs metadata.name=n2); "
        + fate
    )
    assert f"1 resourceclaim not available on the node. {remedy}" in explanation.decision.message


@pytest.mark.parametrize("stuck", [user("job", "more"), user(nodeSelector={HOSTNAME: "n2"})])
def test_a_claim_is_freed_only_for_a_node_that_has_no_other_blocker(stuck):
    objects = [held("n2", "gpu-0", name="job"), claim(ask(), name="more")]
    message = on_n1(*objects, pod=stuck).decision.message
    assert "still not schedulable" in message
    assert "not available" not in message


def test_the_search_is_given_up_after_filter_timeout():
    [blocker] = on_n1(FOUR, claim(ask()), engine=with_timeout("1ns")).report(0).blockers
    assert (blocker.reason, blocker.caption, blocker.detail) == (
        "timed out trying to allocate devices",
        "a device search that timed out",
        "the search among the node's 4 devices was given up (filterTimeout is 1e-09s)",
    )
    assert on_n1(FOUR, claim(ask()), engine=with_timeout("0")).decision.node == "n1"


def test_a_bad_filter_timeout_is_refused():
    with pytest.raises(InputError, match=r"args\.filterTimeout.*'-1s' is not a duration"):
        with_timeout("-1s")
