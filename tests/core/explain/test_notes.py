import pytest

from tests.support.build import engine_of, explain, node, pod
from tests.support.builders.explain import (
    BIG_AND_SMALL,
    filler,
    from_dump,
    mounting,
    notes,
    owned_by,
    tied_to,
    web,
)
from tests.support.manifests import claim, container, manifest, storage_class

CHANGED = "the cluster has changed since the pod was placed"
REFUSED = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/9"}


def event(reason, message="", uid="uid-web"):
    about = {"kind": "Pod", "namespace": "default", "name": "web", "uid": uid}
    name = f"{reason}-{uid}-{len(message)}"
    return manifest("v1", "Event", name, reason=reason, message=message, involvedObject=about)


def waiting(reason, name="main"):
    return [{"name": name, "state": {"waiting": {"reason": reason}}}]


def test_a_worse_node_gets_likely_causes():
    assert notes(explain("web", *BIG_AND_SMALL, web(on="small")), "disagreement") == [
        f"Its node is not our best. Likely causes: {CHANGED}; or the cluster's scheduler has "
        "another config or version."
    ]
    assert notes(explain("web", *BIG_AND_SMALL, web(on="big")), "disagreement") == []


def test_a_gap_in_the_input_is_a_likely_cause():
    explanation = from_dump(*BIG_AND_SMALL, web(on="small", meta=owned_by("ReplicaSet", "web-1")))
    assert "the input lacks something" in notes(explanation, "disagreement")[0]


@pytest.mark.parametrize(("percentage", "sampled"), [(None, True), (100, False)])
def test_sampling_is_the_likeliest_cause_above_100_nodes(percentage, sampled):
    cluster = [*BIG_AND_SMALL, *(node(f"n{i}") for i in range(120)), web(on="small")]
    explanation = explain("web", *cluster, engine=engine_of(percentageOfNodesToScore=percentage))
    (note,) = notes(explanation, "disagreement")
    assert ("causes: kube-scheduler scores only the first 100 nodes" in note) is sampled
    assert "ranks 122 of the 122 nodes" in explanation.verdict
    assert explanation.best(3)[-1].name == "small"


def test_a_rejected_node_is_not_called_second_best():
    (note,) = notes(explain("web", node("n1", unschedulable=True), web(on="n1")), "disagreement")
    assert note.startswith("Its node fails our filters")
    assert "nodeName" in note


def test_a_pod_that_fits_but_was_refused():
    explanation = explain("web", node("n1"), web(status={"conditions": [REFUSED]}))
    assert "found no node when it last tried" in notes(explanation, "disagreement")[0]
    assert explanation.context.scheduler_message == "0/9"


def test_events_of_an_earlier_pod_of_that_name_are_ignored():
    old, own = event("FailedScheduling", "old", "other"), event("FailedScheduling", "own")
    assert explain("web", node("n1"), web(), old).context.scheduler_message == ""
    assert explain("web", node("n1"), web(), old, own).context.scheduler_message == "own"


def test_the_last_refusal_is_the_latest_of_a_scheduler():
    def at(minute):
        return f"2025-06-01T11:{minute}:00Z"

    repeated = event("FailedScheduling", "repeated") | {"series": {"lastObservedTime": at(30)}}
    once = event("FailedScheduling", "once") | {"lastTimestamp": at(20)}
    karpenter = event("FailedScheduling", "no-pool") | {"lastTimestamp": at(40)}
    karpenter["source"] = {"component": "karpenter"}
    explanation = explain("web", node("n1"), web(), once, repeated, karpenter)
    assert explanation.context.scheduler_message == "repeated"


def test_an_unknown_scheduler_comes_first():
    explanation = from_dump(node("n1"), web(schedulerName="volcano"))
    assert [note.kind for note in explanation.context.notes] == ["scheduler", "missing"]
    assert "waits for ever" in explanation.context.notes[0].text


def test_a_mirrored_bug_is_named_only_where_it_decides():
    greedy = pod("web", resources={"requests": {"cpu": "2", "memory": "2Gi"}})
    busy = pod("a", on="big", requests={"cpu": "2", "memory": "2Gi"})
    (note,) = notes(explain("web", *BIG_AND_SMALL, busy, greedy), "bug")
    assert note.startswith("A bug in kube-scheduler 1.34.3 decides this: NodeResourcesFit's score")
    assert note.endswith("Without it, the pod would go to big.")
    assert notes(explain("web", *BIG_AND_SMALL, greedy), "bug") == []


@pytest.mark.parametrize(("version", "noted"), [("v1.29.4-eks", 1), ("v1.3.0", 1), ("v1.34.2", 0)])
def test_another_version(version, noted):
    explanation = from_dump(node("n1", status={"nodeInfo": {"kubeletVersion": version}}), web())
    assert [version in text for text in notes(explanation, "version")] == [True] * noted
    assert explanation.context.cluster_version == version


def test_a_missing_kind_comes_with_its_command_for_the_pods_that_need_it():
    owned = {"meta": owned_by("ReplicaSet", "web-1")}
    (note,) = from_dump(node("n1"), web(on="n1", **owned)).context.notes
    assert note.command == "kubectl get replicasets -A -o json > replicasets.json"
    assert from_dump(node("n1"), web(), pod("other", on="n1", **owned)).context.notes == ()


LACKING = {
    "Node": [web()],
    "PersistentVolumeClaim": [node("n1"), web(volumes=mounting("data"))],
    "StorageClass": [node("n1"), web(volumes=mounting("data")), claim(storageClassName="fast")],
    "PersistentVolume": [
        node("n1"),
        web(volumes=mounting("data")),
        claim(meta={"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, volumeName="pv"),
    ],
}


@pytest.mark.parametrize("kind", LACKING)
def test_a_pod_is_not_blamed_for_what_the_input_lacks(kind):
    assert from_dump(*LACKING[kind]).verdict == (
        f"default/web cannot be explained from this input, which has no {kind} objects."
    )


def test_an_unbound_claim_is_explained_without_any_volumes():
    explanation = from_dump(*LACKING["StorageClass"], storage_class("fast"))
    assert "is Pending, whatever the node: the claim data is not bound" in explanation.verdict


def test_claims_left_out_of_an_estimate_are_named():
    explanation = from_dump(node("n1"), web(on="n1", volumes=mounting("data")))
    assert explanation.decision.node == "n1"
    assert notes(explanation, "pod")[0].startswith("The estimate leaves out the claim data")


CREATING = {"containerStatuses": waiting("ContainerCreating")}
INITIALISING = {"containerStatuses": waiting("PodInitializing")}
STUCK = {
    "the image app cannot be pulled (ImagePullBackOff)": (
        {"containerStatuses": waiting("ImagePullBackOff")},
        [],
    ),
    "the container main cannot start (CreateContainerConfigError)": (
        {"containerStatuses": waiting("CreateContainerConfigError")},
        [],
    ),
    "a volume cannot be mounted (FailedMount)": (CREATING, [event("FailedMount")]),
    # The mount has succeeded since, or nothing would run.
    "the init container init is still running": (
        INITIALISING | {"initContainerStatuses": [{"name": "init", "state": {"running": {}}}]},
        [event("FailedMount")],
    ),
    "the init container init has failed (exit code 3)": (
        {"initContainerStatuses": [{"name": "init", "state": {"terminated": {"exitCode": 3}}}]},
        [],
    ),
    "its containers are still being created, which can mean an image pull or a mount": (
        CREATING,
        [],
    ),
    "the node's kubelet has not reported on it yet": ({}, []),
}


@pytest.mark.parametrize("trouble", STUCK)
def test_pending_on_a_node_is_not_a_scheduling_problem(trouble):
    status, events = STUCK[trouble]
    inits = [container(name="init")]
    stuck = web(on="n1", initContainers=inits, status={"phase": "Pending"} | status)
    assert notes(explain("web", node("n1"), stuck, *events), "pod") == [
        f"This is not a scheduling problem: the pod has a node, but {trouble}."
    ]


STAGES = {
    "The pod has finished (Failed: Evicted) and holds no room any more.": {
        "status": {"phase": "Failed", "reason": "Evicted"}
    },
    "The pod is being deleted, and keeps its room until it is gone.": {
        "meta": {"deletionTimestamp": "2025-06-01T11:59:00Z"}
    },
    "The DaemonSet agent makes one pod a node, each tied to its node.": {
        "meta": owned_by("DaemonSet", "agent"),
        "affinity": tied_to("n1"),
    },
}


@pytest.mark.parametrize("note", STAGES)
def test_what_sort_of_pod_it_is(note):
    assert notes(explain("web", node("n1"), web(on="n1", **STAGES[note])), "pod") == [note]


def test_a_nominated_pod_waits_for_its_victims():
    preempted = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    leaving = {"deletionTimestamp": "2025-06-01T11:59:00Z"}
    victim = filler("a", "n1", meta=leaving, status={"conditions": [preempted]})
    nominee = web(priority=9, status={"nominatedNodeName": "n1"})
    assert notes(explain("web", node("n1"), victim, nominee), "pod") == [
        "Preemption has already nominated n1 for the pod, where default/a is still terminating."
    ]


def test_kube_scheduler_may_preempt_elsewhere_among_many_candidates():
    cluster = [part for i in range(101) for part in (node(f"n{i}"), filler(f"p{i}", f"n{i}"))]
    (note,) = notes(explain("web", *cluster, web(priority=9)), "disagreement")
    assert note.startswith("Preemption would work on 101 nodes. kube-scheduler stops at about 100")
