"""The name, leader election and client settings of a live scheduler, from flags and config."""

import re
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from msgspec import Meta

from scheduler_core.cluster.leader_election import (
    JITTER,
    LEASE_SECONDS,
    RENEW_DEADLINE_SECONDS,
    RETRY_SECONDS,
)
from scheduler_core.cluster.lease import DEFAULT_NAMESPACE
from scheduler_core.cluster.target import Target
from scheduler_core.cluster.writer import DEFAULT_BURST, DEFAULT_QPS
from scheduler_core.framework.config import (
    KIND,
    ConfigStruct,
    SchedulerConfig,
    read_config,
    with_scheduler_name,
)
from scheduler_core.model.decoding import convert
from scheduler_core.model.duration import parse_duration
from scheduler_core.model.errors import InputError

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_NAME_RULE = "use lower-case letters, digits and hyphens"


# In both sections, as for kube-scheduler, zero stands for the default.
class LeaderElectionConfiguration(ConfigStruct, frozen=True):
    leader_elect: bool = True
    lease_duration: str = "0"
    renew_deadline: str = "0"
    retry_period: str = "0"
    resource_lock: Literal["", "leases"] = ""
    resource_name: str = ""
    resource_namespace: str = ""


class ClientConnectionConfiguration(ConfigStruct, frozen=True):
    kubeconfig: str = ""
    qps: float = 0
    burst: Annotated[int, Meta(ge=0)] = 0
    accept_content_types: str = ""
    content_type: str = ""


class _ProcessSections(ConfigStruct, frozen=True):
    leader_election: LeaderElectionConfiguration
    client_connection: ClientConnectionConfiguration


@dataclass(frozen=True)
class LiveConfig:
    config: SchedulerConfig
    lease_namespace: str
    lease_name: str
    elect: bool
    timings: dict[str, float]
    kubeconfig: str | None
    qps: float
    burst: int

    def overridden(self, **flags: Any) -> "LiveConfig":
        """Returns a copy with each flag that is not None."""
        return replace(self, **{key: value for key, value in flags.items() if value is not None})

    def resolve_target(self, target: Target) -> Target:
        """Fills in clientConnection.kubeconfig, unless the command line names a kubeconfig."""
        return Target(target.kubeconfig or self.kubeconfig, target.context, target.impersonation)

    @property
    def names(self) -> list[str]:
        return [profile.scheduler_name for profile in self.config.profiles]

    @property
    def lease(self) -> str:
        return f"{self.lease_namespace}/{self.lease_name}"


def read_live_config(
    config_file: str | None, name: str | None, lock_namespace: str | None, lock_name: str | None
) -> LiveConfig:
    """Raises InputError."""
    config = read_config(config_file) if config_file else SchedulerConfig()
    return build_live_config(config, config_file or "", name, lock_namespace, lock_name)


def build_live_config(
    config: SchedulerConfig,
    file: str = "",
    name: str | None = None,
    lock_namespace: str | None = None,
    lock_name: str | None = None,
) -> LiveConfig:
    """Raises InputError."""
    sections = {
        "leaderElection": config.leader_election,
        "clientConnection": config.client_connection,
    }
    try:
        config = with_scheduler_name(config, name)
        process = convert(sections, _ProcessSections)
        election, client = process.leader_election, process.client_connection
        timings = _timings(election)
    except InputError as error:
        raise error.within(file=file, obj=KIND) from None
    namespace = lock_namespace or election.resource_namespace or DEFAULT_NAMESPACE
    # The default is the first profile's name, so that all replicas and commands agree on it.
    lease_name = lock_name or election.resource_name or config.profiles[0].scheduler_name
    if not re.fullmatch(_LABEL, namespace):
        raise InputError(f"{namespace!r} cannot be the Lease's namespace: {_NAME_RULE}")
    if not re.fullmatch(rf"{_LABEL}(\.{_LABEL})*", lease_name):
        raise InputError(f"{lease_name!r} cannot name the scheduler's Lease: {_NAME_RULE}")
    return LiveConfig(
        config,
        namespace,
        lease_name,
        election.leader_elect,
        timings,
        client.kubeconfig or None,
        client.qps or DEFAULT_QPS,
        client.burst or DEFAULT_BURST,
    )


def _timings(election: LeaderElectionConfiguration) -> dict[str, float]:
    lease = _seconds("leaseDuration", election.lease_duration, LEASE_SECONDS)
    renew = _seconds("renewDeadline", election.renew_deadline, RENEW_DEADLINE_SECONDS)
    retry = _seconds("retryPeriod", election.retry_period, RETRY_SECONDS)
    if lease <= renew:
        raise InputError("must be longer than renewDeadline", field="leaderElection.leaseDuration")
    if renew <= JITTER * retry:
        problem = f"must be over {JITTER} times retryPeriod"
        raise InputError(problem, field="leaderElection.renewDeadline")
    return {"lease_seconds": lease, "renew_deadline_seconds": renew, "retry_seconds": retry}


def _seconds(field: str, text: str, if_zero: float) -> float:
    try:
        return parse_duration(text) or if_zero
    except InputError as error:
        raise error.within(field=f"leaderElection.{field}") from None
