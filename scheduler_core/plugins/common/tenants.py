"""Tenants: namespaces that have an ElasticQuota."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from scheduler_core.model.requests import amounts_of
from scheduler_core.plugin_api import ClusterState, ElasticQuota, PodInfo
from scheduler_core.state.objects import by_namespace

Amounts = Mapping[str, int]


@dataclass(frozen=True)
class Tenant:
    """A namespace's ElasticQuota and usage. The quota governs only the resources that it names."""

    quota: ElasticQuota
    guaranteed: Amounts
    """The quota's min, for every governed resource."""
    limit: Amounts
    used: Amounts
    """What its pods request of every governed resource, without terminating pods."""

    @property
    def name(self) -> str:
        return self.quota.namespace

    @property
    def borrowed(self) -> Amounts:
        over = {name: self.used[name] - least for name, least in self.guaranteed.items()}
        return {name: amount for name, amount in over.items() if amount > 0}

    def governed(self, info: PodInfo) -> Amounts:
        """What the pod takes of the governed resources."""
        asked = {name: 1 if name == "pods" else info.requests.get(name, 0) for name in self.used}
        return {name: amount for name, amount in asked.items() if amount}


def tenant_of(state: ClusterState, namespace: str) -> Tenant | None:
    """The namespace's tenant, if it has a quota. Of several, the first by name counts."""
    quotas = state.objects.index(ElasticQuota, by_namespace)[namespace]
    if not quotas:
        return None
    quota = quotas[min(quotas)]
    least, limit = amounts_of(quota.spec.min), amounts_of(quota.spec.max)
    guaranteed = {
        name: min(least.get(name, 0), limit.get(name, least.get(name, 0))) for name in least | limit
    }
    held = state.pods.requested_in(namespace)
    used = {name: held.get(name, 0) for name in guaranteed}
    tenant = Tenant(quota, guaranteed, limit, used)
    for key in state.condemned:
        if (info := state.pods.get(key)) and info.pod.namespace == namespace:
            for name, amount in tenant.governed(info).items():
                used[name] -= amount
    return tenant


def tenants(state: ClusterState) -> Iterator[Tenant]:
    namespaces = sorted(state.objects.index(ElasticQuota, by_namespace))
    return filter(None, (tenant_of(state, namespace) for namespace in namespaces))
