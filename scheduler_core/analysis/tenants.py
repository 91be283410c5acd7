"""Each tenant's ElasticQuota: its guarantee, usage, borrowing and Pending requests."""

from collections import Counter
from dataclasses import dataclass

from scheduler_core.analysis.view import ClusterView
from scheduler_core.model.text import amounts_text, counted, listed
from scheduler_core.plugins.capacity_scheduling import CapacityScheduling
from scheduler_core.plugins.common.device_counts import room_of
from scheduler_core.plugins.common.tenants import Tenant, tenants
from scheduler_core.plugins.fair_share_sort import dominant_share
from scheduler_core.state.pod_info import PodInfo


@dataclass(frozen=True)
class QuotaShare:
    resource: str
    guaranteed: int
    limit: int | None
    used: int
    waiting: int
    scale: int
    """The amount that fills the bar. It is the same for every tenant."""

    @property
    def borrowed(self) -> int:
        return max(0, self.used - self.guaranteed)

    @property
    def bar(self) -> dict[str, str]:
        """Where each segment of the usage bar ends, in percent of `scale`."""
        ends = {
            "guaranteed": self.guaranteed,
            "own": self.used - self.borrowed,
            "used": self.used,
            "wanted": self.used + self.waiting,
        }
        return {
            name: f"{min(100, 100 * end / (self.scale or 1)):.1f}" for name, end in ends.items()
        }


@dataclass(frozen=True)
class TenantStanding:
    tenant: Tenant
    shares: list[QuotaShare]
    waiting_pods: int
    dominant_percent: int
    dominant_resource: str
    unenforced: list[str]
    """The schedulers of its waiting pods that do not run CapacityScheduling."""

    @property
    def owed(self) -> bool:
        """Whether it has Pending pods while it uses less than its guarantee."""
        return not self.tenant.borrowed and any(
            s.waiting and s.used < s.guaranteed for s in self.shares
        )


def tenant_standings(view: ClusterView) -> list[TenantStanding]:
    found = {tenant.name: tenant for tenant in tenants(view.state)}
    asked = {name: Counter[str]() for name in found}
    pods, unenforced = Counter[str](), {name: set[str]() for name in found}
    for pod in view.state.waiting.values():
        if tenant := found.get(pod.namespace):
            asked[tenant.name].update(tenant.governed(view.remember_for(pod, PodInfo)))
            pods[tenant.name] += 1
            if not view.runs(pod, CapacityScheduling.__name__):
                unenforced[tenant.name].add(pod.scheduler_name)
    scales = Counter[str]()
    for name, tenant in found.items():
        for resource, least in tenant.guaranteed.items():
            scales[resource] = max(
                scales[resource], least, tenant.used[resource] + asked[name][resource]
            )
    rows = []
    for name, tenant in found.items():
        shares = [
            QuotaShare(r, least, tenant.limit.get(r), tenant.used[r], asked[name][r], scales[r])
            for r, least in sorted(tenant.guaranteed.items())
        ]
        share, resource = dominant_share(view.state, name)
        rows.append(
            TenantStanding(
                tenant, shares, pods[name], int(100 * share), resource, sorted(unenforced[name])
            )
        )
    return sorted(
        rows, key=lambda row: (not row.owed, not row.waiting_pods, not row.tenant.borrowed)
    )


def headline(rows: list[TenantStanding]) -> str:
    owed = [row.tenant.name for row in rows if row.owed]
    borrowers = [row.tenant for row in rows if row.tenant.borrowed]
    said = []
    if owed:
        verb = "has" if len(owed) == 1 else "have"
        said.append(f"{listed(owed)} {verb} pods waiting, and less than the guarantee.")
    if len(borrowers) == 1:
        said.append(f"{borrowers[0].name} borrows {amounts_text(borrowers[0].borrowed)}.")
    elif borrowers:
        said.append(f"{counted(len(borrowers), 'tenant')} borrow.")
    return " ".join(said) or "No tenant borrows, and none waits for its guarantee."


def overpromised(view: ClusterView, rows: list[TenantStanding]) -> dict[str, int]:
    """By how much the guarantees together exceed what the cluster has."""
    promised = sum((Counter(row.tenant.guaranteed) for row in rows), Counter[str]())
    whole = {name: sum(room_of(view.state, name).allocatable.tolist()) for name in promised}
    return {name: amount - whole[name] for name, amount in promised.items() if amount > whole[name]}
