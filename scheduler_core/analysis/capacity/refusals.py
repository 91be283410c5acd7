"""Replicas that a quota refuses, which no node can help."""

from collections.abc import Iterator

from scheduler_core.controllers.controller import workload_pods
from scheduler_core.controllers.refusals import refusal_text
from scheduler_core.model.policy import ResourceQuota
from scheduler_core.model.workloads import Deployment, StatefulSet, WorkloadKey
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.state.objects import by_namespace


def refused_workloads(sandbox: Sandbox) -> Iterator[tuple[WorkloadKey, str]]:
    """Those that lack replicas because a quota refuses them, with why. It changes the sandbox."""
    objects = sandbox.state.objects
    for namespace in sorted({quota.namespace for quota in objects.of(ResourceQuota).values()}):
        for kind in (Deployment, StatefulSet):
            for _, owner in sorted(objects.index(kind, by_namespace)[namespace].items()):
                key = WorkloadKey(namespace, owner.kind, owner.name)
                pods = workload_pods(sandbox.state, *key)
                if sum(not pod.finished for pod in pods) < owner.spec.replicas:
                    controller = sandbox.controllers.detached(key)
                    if pod := controller.add_replica():
                        sandbox.remove(pod)
                    elif "quota" in controller.refusal:
                        yield key, refusal_text(controller.refusal)
