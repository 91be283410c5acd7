"""The caveats that go with a verdict."""

import re
from collections.abc import Iterator

from scheduler_core.explain.context import Basis, Note
from scheduler_core.explain.startup import startup_trouble
from scheduler_core.framework.decision import Decision
from scheduler_core.framework.engine import Engine
from scheduler_core.framework.sampling import nodes_to_find
from scheduler_core.model.pod import Pod
from scheduler_core.state import ClusterState
from scheduler_core.version import MIRRORED_KUBERNETES


def about_scheduler(pod: Pod, decision: Decision, engine: Engine) -> Iterator[Note]:
    if pod.scheduler_name not in engine.profiles and not pod.is_static:
        risk = "" if pod.spec.node_name else " If nothing runs under that name, it waits for ever."
        yield Note(
            "scheduler",
            f"The pod names the scheduler {pod.scheduler_name}, which has no profile here.{risk} "
            f"What follows is the answer of the profile {decision.profile}; give that "
            "scheduler's config to get its own.",
        )


def about_pod(pod: Pod, state: ClusterState) -> Iterator[Note]:
    if trouble := startup_trouble(pod, state):
        yield Note(
            "pod",
            f"This is not a scheduling problem: the pod has a node, but {trouble}.",
        )
    if pod.finished:
        yield Note("pod", f"The pod has finished ({pod.status.phase}) and holds no room any more.")
    elif pod.terminating:
        fate = "keeps its room until it is gone" if pod.spec.node_name else "will not be scheduled"
        yield Note("pod", f"The pod is being deleted, and {fate}.")
    owner = pod.metadata.controller
    if owner and owner.kind == "DaemonSet":
        yield Note(
            "pod", f"The DaemonSet {owner.name} makes one pod a node, each tied to its node."
        )


def about_disagreement(
    pod: Pod, decision: Decision, basis: Basis, engine: Engine
) -> Iterator[Note]:
    """Why the cluster's scheduler may have come to another answer."""
    real = pod.spec.node_name
    if basis == "recorded" or pod.is_static or pod.scheduler_name not in engine.profiles:
        return
    if not real:
        refusal = pod.condition("PodScheduled")
        if decision.node and refusal and refusal.reason == "Unschedulable":
            yield Note(
                "disagreement",
                "The cluster's scheduler found no node when it last tried. The cluster has "
                "changed since, or the snapshot lacks something, or that scheduler has another "
                "config or version.",
            )
        return
    if real == decision.node or real not in decision.nodes:
        return
    causes = ["the cluster has changed since the pod was placed"] if basis == "estimated" else []
    percentage = engine.percentage_for(engine.profile_for(pod)) or 0
    sample = nodes_to_find(len(decision.nodes), percentage)
    if decision.feasible[decision.nodes.index(real)]:
        if sample < len(decision.scored):
            causes.insert(0, f"kube-scheduler scores only the first {sample:,} nodes that fit")
    else:
        causes.append("the pod was created with its nodeName set, which bypasses scheduling")
    causes.append("the cluster's scheduler has another config or version")
    yield Note("disagreement", f"Its node is not our best. Likely causes: {'; or '.join(causes)}.")


def about_preemption(decision: Decision) -> Iterator[Note]:
    if (preemption := decision.preemption) and preemption.upstream_limit:
        yield Note(
            "disagreement",
            f"Preemption would work on {len(preemption.candidates):,} nodes. kube-scheduler "
            f"stops at about {preemption.upstream_limit:,}, taken at random, "
            "so it may choose another.",
        )


def about_version(cluster_version: str) -> Iterator[Note]:
    theirs = re.search(r"\d+\.\d+", cluster_version)
    if theirs and not MIRRORED_KUBERNETES.startswith(f"{theirs[0]}."):
        yield Note(
            "version",
            f"These are the answers of kube-scheduler {MIRRORED_KUBERNETES}. The cluster runs "
            f"{cluster_version}, whose scores and wording may differ.",
        )
