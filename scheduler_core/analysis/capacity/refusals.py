"""Pods that the API server refuses, which no node can help, and its reasons in plain words."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from scheduler_core.controllers.controller import workload_pods
from scheduler_core.model.policy import ResourceQuota
from scheduler_core.model.workloads import Deployment, StatefulSet, WorkloadKey
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.state.objects import by_namespace

_EXCEEDED = re.compile(
    r"(?:the API server refuses (?:its pods|it): )?exceeded quota: (?P<name>[^,\s]+), "
    r"requested: (?P<requested>\S+), used: (?P<used>\S+), limited: (?P<limited>\S*\w)"
)


class ExceededQuota(NamedTuple):
    name: str
    amounts: str
    """What is used of each resource that is short, and what a pod needs."""

    def __str__(self) -> str:
        return f"the ResourceQuota {self.name} has no room for another pod ({self.amounts})"


def exceeded_quota(cause: str) -> ExceededQuota | None:
    found = _EXCEEDED.search(cause)
    return _parsed(found) if found else None


def in_plain_words(cause: str) -> str:
    return _EXCEEDED.sub(lambda found: str(_parsed(found)), cause)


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
                        yield key, in_plain_words(controller.refusal)


def _parsed(found: re.Match[str]) -> ExceededQuota:
    requested, used, limited = (
        dict(pair.partition("=")[::2] for pair in found[part].split(","))
        for part in ("requested", "used", "limited")
    )
    amounts = (
        f"{name}: {used[name]} of {limited[name]} used, needs {amount}"
        for name, amount in requested.items()
    )
    return ExceededQuota(found["name"], "; ".join(amounts))
