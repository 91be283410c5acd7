"""Whether an autoscaler itself runs. If it has no pod left, nothing launches a node for that."""

from collections.abc import Iterator

from scheduler_core.controllers.api_server import ApiServer
from scheduler_core.controllers.autoscalers.common.plan import Autoscaler
from scheduler_core.controllers.controller import workload_pods
from scheduler_core.disruption.pdbs import is_healthy
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import listed
from scheduler_core.model.workloads import workload_key

NOT_RUNNING = "itself has no Ready pod"

_NAME_LABELS = "app.kubernetes.io/name", "app", "k8s-app"
# cluster-autoscaler's Helm chart puts the cloud in front of the name.
_CLOUDS = "", "aws-", "azure-", "gce-", "clusterapi-"
_NAMES: dict[str, Autoscaler] = {"karpenter": "Karpenter"}
_NAMES |= dict.fromkeys((f"{cloud}cluster-autoscaler" for cloud in _CLOUDS), "cluster-autoscaler")


def why_not_running(api: ApiServer, autoscaler: Autoscaler) -> str:
    """As a clause. Empty also if the input has none of its pods, as a cloud may run it."""
    known = api.before.objects.index(Pod, _by_autoscaler)[autoscaler].values()
    workloads = set(map(workload_key, known))
    pods = (pod for key in workloads for pod in workload_pods(api.state, *key))
    if not workloads or any(_runs(pod, api) for pod in pods):
        return ""
    names = listed(sorted(f"{key.namespace}/{key.name}" for key in workloads))
    return f"{autoscaler} {NOT_RUNNING} ({names})"


def _by_autoscaler(pod: Pod) -> Iterator[Autoscaler]:
    for key in _NAME_LABELS:
        if autoscaler := _NAMES.get(pod.metadata.labels.get(key, "")):
            # A hook's Job has the same labels.
            if workload_key(pod).kind == "Deployment" and not pod.finished:
                yield autoscaler
            return


def _runs(pod: Pod, api: ApiServer) -> bool:
    """A pod that the simulation has placed is taken to start."""
    node = api.state.objects.get(Node, pod.spec.node_name)
    if pod.terminating or pod.finished or not (node and node.ready):
        return False
    given = api.before.objects.of(Pod).get(pod.key)
    return not (given and given.spec.node_name) or is_healthy(pod, api.state)
