"""What a simulation cannot judge, beyond the doubts of the controllers themselves."""

from collections.abc import Collection, Iterator

from scheduler_core.model.event import FAILED_CREATE, Event
from scheduler_core.model.node import ARCHITECTURE, Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_spec import all_containers, node_terms
from scheduler_core.model.policy import ResourceQuota
from scheduler_core.model.selectors import matches
from scheduler_core.model.text import listed
from scheduler_core.model.workloads import (
    DaemonSet,
    Deployment,
    Job,
    ReplicaSet,
    Rollout,
    StatefulSet,
    workload_key,
)
from scheduler_core.simulate.launches import nodes_that_came
from scheduler_core.simulate.manifests import Foreign
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.state import ClusterState
from scheduler_core.state.objects import by_namespace


def doubt_missing_pods(sandbox: Sandbox) -> None:
    """Nodes look emptier than they are in a dump that was made without some of the pods."""
    objects = sandbox.before.objects
    namespaces = {pod.namespace for pod in objects.of(Pod).values()}
    events = (each for each in objects.of(Event).values() if each.reason == FAILED_CREATE)
    refused = {each.namespace for each in (*objects.of(ResourceQuota).values(), *events)}
    owners = (*objects.of(ReplicaSet).values(), *objects.of(StatefulSet).values())
    wanting = {each.namespace for each in owners if each.metadata.served and each.spec.replicas}
    # Only a real kubelet reports images, and a real cluster has pods in kube-system.
    real = any(node.metadata.served and node.status.images for node in sandbox.before.nodes.objects)
    if podless := sorted(wanting - namespaces - refused):
        why = f"the input has the workloads of {listed(podless)}, but none of their pods"
        sandbox.doubt(Pod.__name__, why)
    elif real and len(namespaces) < 2 and "kube-system" not in namespaces:
        only = f"only the pods of {namespaces.pop()}" if namespaces else "no pods"
        sandbox.doubt(Pod.__name__, f"the input has {only}")


def doubt_architectures(sandbox: Sandbox) -> None:
    """For pods on added nodes. `replacePool` has its own setting for this."""
    added = sandbox.state.nodes.row.keys() - sandbox.before.nodes.row.keys()
    added -= nodes_that_came(sandbox)
    for architecture, images in images_on(sandbox, () if sandbox.pools else added).items():
        if why := untried_images(sandbox.before, images, architecture):
            sandbox.doubt("Image", f"{why}; if so, accept the kind Image")


def images_on(sandbox: Sandbox, names: Collection[str]) -> dict[str, set[str]]:
    """By architecture, of the pods that were placed on these nodes and do not choose one."""
    nodes, images = sandbox.state.objects.of(Node), dict[str, set[str]]()
    for key, name in sandbox.placements.items() if names else ():
        if name in names and name in nodes:
            pod = sandbox.state.objects.of(Pod)[key]
            architecture = nodes[name].metadata.labels.get(ARCHITECTURE)
            if architecture and not _selects_architecture(pod):
                own = (container.image for container in all_containers(pod.spec))
                images.setdefault(architecture, set()).update(own)
    return images


def untried_images(state: ClusterState, images: set[str], architecture: str) -> str:
    """No object says for which architectures an image is built, unless it runs on one already."""
    here, elsewhere = set[str](), set[str]()
    labels = [node.metadata.labels.get(ARCHITECTURE) for node in state.nodes.objects]
    for row, label in enumerate(labels if set(labels) != {architecture} else ()):
        containers = (c for info in state.pods.on(row) for c in all_containers(info.pod.spec))
        (here if label == architecture else elsewhere).update(c.image for c in containers)
    untried = sorted(images & elsewhere - here)
    return f"nothing shows that {listed(untried)} can run on {architecture}" if untried else ""


def doubt_foreign(sandbox: Sandbox, foreign: list[Foreign]) -> None:
    custom = {(each.group, each.kind) for each in foreign if "." in each.group}
    owning = custom.intersection(_owning_kinds(sandbox)) if custom else custom
    for each in foreign:
        owns = "pods in the cluster are owned by its kind" * ((each.group, each.kind) in owning)
        if sign := each.sign or owns:
            sandbox.doubt(each.name, f"it may make pods, as {sign}")


def _owning_kinds(sandbox: Sandbox) -> Iterator[tuple[str, str]]:
    for kind in (Pod, ReplicaSet, Deployment, StatefulSet, DaemonSet, Job):
        for obj in sandbox.before.objects.of(kind).values():
            for owner in obj.metadata.owner_references:
                yield owner.api_version.rpartition("/")[0], owner.kind


def doubt_referring_rollouts(sandbox: Sandbox, source: Deployment) -> None:
    """A Deployment without replicas may hold the template of a Rollout, which no input has."""
    if (selector := source.spec.selector) is None:
        return
    for pod in sandbox.before.objects.index(Pod, by_namespace)[source.namespace].values():
        key = workload_key(pod)
        others = key.kind == Rollout.__name__ and key not in sandbox.rollouts
        if others and matches(selector.compiled(), pod.metadata.labels):
            sandbox.doubt(str(key), f"its template may be in {source.name}: apply it too")


def _selects_architecture(pod: Pod) -> bool:
    keys = (rule.key for term in node_terms(pod.spec) for rule in term.match_expressions)
    return ARCHITECTURE in (*pod.spec.node_selector, *keys)
