"""Generates a demo workload's manifests from a short description."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from scheduler_core.demo.shop.disks import pvc_spec
from scheduler_core.demo.shop.nodes import GPU, NODE_TYPES, POOL
from scheduler_core.model.decoding import convert, decode_object
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.pod_groups import POD_GROUP_LABEL, PodGroup
from scheduler_core.model.policy import PodDisruptionBudget
from scheduler_core.model.workloads import (
    DaemonSet,
    Deployment,
    HorizontalPodAutoscaler,
    Job,
    Service,
    StatefulSet,
    Workload,
    WorkloadKey,
)

Manifest = dict[str, Any]

APP = "app.kubernetes.io/name"

_REGISTRY = "registry.example.com"


def _rolling(**limits: int | str) -> Manifest:
    return {"type": "RollingUpdate", "rollingUpdate": limits}


# What an API server fills in.
_DEFAULTS: dict[type[Workload], Manifest] = {
    Deployment: {"strategy": _rolling(maxSurge="25%", maxUnavailable="25%")},
    StatefulSet: {"updateStrategy": _rolling(partition=0), "podManagementPolicy": "OrderedReady"},
    DaemonSet: {"updateStrategy": _rolling(maxSurge=0, maxUnavailable=1)},
    Job: {"backoffLimit": 6, "podReplacementPolicy": "TerminatingOrFailed", "suspend": False},
}


@dataclass(frozen=True)
class App:
    key: str
    """`namespace/name`."""
    replicas: int
    cpu: str
    memory: str
    version: str
    kind: type[Workload] = Deployment
    gpus: int = 0
    pool: str = ""
    """The node pool that it selects, and whose taint it tolerates."""
    priority: str = ""
    sidecar: bool = False
    host_port: int = 0
    disk: str = ""
    """The size of each replica's volume."""
    max_unavailable: int | None = None
    """Gives it a PodDisruptionBudget."""
    spread_over: str = ""
    """The topologyKey of a spread constraint."""
    one_per: str = ""
    """The topologyKey of a required anti-affinity between the replicas."""
    gang: bool = False
    """Gives it a PodGroup that needs every replica."""
    surge_only: bool = False
    """Whether its rollouts have a maxUnavailable of 0."""
    autoscaled: tuple[int, int] | None = None
    """Gives it a HorizontalPodAutoscaler with this minimum and maximum."""
    spec: Manifest = field(default_factory=dict)
    """Further fields of the pod spec."""

    @property
    def workload_key(self) -> WorkloadKey:
        namespace, _, name = self.key.partition("/")
        return WorkloadKey(namespace, self.kind.__name__, name)

    @property
    def selector(self) -> dict[str, str]:
        return {APP: self.key.partition("/")[2]}

    @property
    def metadata(self) -> Manifest:
        namespace, _, name = self.key.partition("/")
        return {"namespace": namespace, "name": name, "labels": self.selector}

    @property
    def image(self) -> str:
        return f"{_REGISTRY}/{self.key}:{self.version}"

    def workload(self) -> Workload:
        labels = self.selector | ({POD_GROUP_LABEL: self.selector[APP]} if self.gang else {})
        spec = _DEFAULTS[self.kind] | {
            "selector": {"matchLabels": self.selector},
            "template": {"metadata": {"labels": labels}, "spec": self._pod_spec()},
        }
        if self.kind is Job:
            spec |= {"parallelism": self.replicas, "completions": self.replicas}
        else:
            spec["replicas"] = self.replicas
        if self.disk:
            claim = {"metadata": {"name": "data"}, "spec": pvc_spec(self.disk)}
            spec["volumeClaimTemplates"] = [claim]
        if self.surge_only:
            spec["strategy"] = _rolling(maxSurge="25%", maxUnavailable=0)
        head = {"apiVersion": self.kind.api_version, "kind": self.kind.__name__}
        workload = decode_object(head | {"metadata": self.metadata, "spec": spec})
        assert isinstance(workload, Workload)
        return workload

    def companions(self) -> Iterator[KubeObject]:
        """The objects that are deployed with the workload."""

        def named(kind: type[KubeObject], **spec: object) -> KubeObject:
            return convert({"metadata": self.metadata, "spec": spec}, kind)

        if self.gang:
            yield named(PodGroup, minMember=self.replicas)
        if self.kind in (Deployment, StatefulSet):
            yield named(Service, selector=self.selector)
        if self.max_unavailable is not None:
            selector = {"matchLabels": self.selector}
            yield named(PodDisruptionBudget, selector=selector, maxUnavailable=self.max_unavailable)
        if self.autoscaled:
            least, most = self.autoscaled
            target = {"kind": self.kind.__name__, "name": self.workload_key.name}
            yield named(
                HorizontalPodAutoscaler, scaleTargetRef=target, minReplicas=least, maxReplicas=most
            )

    def _pod_spec(self) -> Manifest:
        main = _container(self.selector[APP], self.image, self.cpu, self.memory)
        if self.gpus:
            main["resources"]["limits"][GPU] = str(self.gpus)
        if self.host_port:
            main["ports"] = [{"containerPort": self.host_port, "hostPort": self.host_port}]
        spec: Manifest = {"containers": [main], "priorityClassName": self.priority}
        if self.sidecar:
            proxy = _container("proxy", f"{_REGISTRY}/mesh/proxy:1.27.1", "100m", "128Mi")
            spec["initContainers"] = [proxy | {"restartPolicy": "Always"}]
        if self.pool:
            spec |= {"nodeSelector": {POOL: self.pool}, "tolerations": tolerating(self.pool)}
        if self.spread_over:
            rule = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
            spec["topologySpreadConstraints"] = [rule | _term(self, self.spread_over)]
        if self.one_per:
            apart = {"requiredDuringSchedulingIgnoredDuringExecution": [_term(self, self.one_per)]}
            spec["affinity"] = {"podAntiAffinity": apart}
        return spec | self.spec


def tolerating(pool: str) -> list[Manifest]:
    taints = {p.taint for p in NODE_TYPES if p.name == pool and p.taint}
    return [
        {"key": key, "operator": "Equal", "value": value, "effect": "NoSchedule"}
        for key, value in taints
    ]


def preferring_pool(pool: str) -> Manifest:
    wish = {"matchExpressions": [{"key": POOL, "operator": "In", "values": [pool]}]}
    return _preferring("nodeAffinity", {"preference": wish}) | {"tolerations": tolerating(pool)}


def preferring_near(other: App, topology_key: str) -> Manifest:
    return _preferring("podAffinity", {"podAffinityTerm": _term(other, topology_key)})


def _preferring(kind: str, term: Manifest) -> Manifest:
    terms = [{"weight": 80} | term]
    return {"affinity": {kind: {"preferredDuringSchedulingIgnoredDuringExecution": terms}}}


def _term(app: App, topology_key: str) -> Manifest:
    return {"labelSelector": {"matchLabels": app.selector}, "topologyKey": topology_key}


def _container(name: str, image: str, cpu: str, memory: str) -> Manifest:
    return {
        "name": name,
        "image": image,
        "resources": {"requests": {"cpu": cpu, "memory": memory}, "limits": {"memory": memory}},
    }
