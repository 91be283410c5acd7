"""Reads the status that cluster-autoscaler writes: YAML since 1.30, and a table of text before."""

import re
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from scheduler_core.model.cluster_autoscaler import STATUS_NAME, USUAL_NAMESPACE, ConfigMap
from scheduler_core.model.decoding import convert
from scheduler_core.model.errors import InputError
from scheduler_core.model.meta import Count, Name, Struct, Time, plausible_time
from scheduler_core.state import ClusterState

_GO_TIME = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)(?:\.\d+)? ([+-]\d{4})")
_TEXT_CONDITION = re.compile(
    r"^ *(Health|ScaleUp|ScaleDown): +(\w+)(.*)(?:\n *LastProbeTime:.*)?"
    r"(?:\n *LastTransitionTime:(.*))?",
    re.MULTILINE,
)


class Registered(Struct, frozen=True):
    total: Count = 0


class NodeCounts(Struct, frozen=True):
    registered: Registered = Registered()
    long_unregistered: Count = 0


class Health(Struct, frozen=True):
    status: str = ""
    node_counts: NodeCounts = NodeCounts()


class GroupHealth(Health, frozen=True, kw_only=True):
    cloud_provider_target: Count
    min_size: Count
    max_size: Count


class BackoffInfo(Struct, frozen=True):
    error_code: str = ""
    error_message: str = ""


class Activity(Struct, frozen=True):
    """Of scale-up or of scale-down."""

    status: str = ""
    last_transition_time: Time | None = None
    backoff_info: BackoffInfo = BackoffInfo()
    candidates: Count = 0

    @property
    def since(self) -> datetime | None:
        return plausible_time(self.last_transition_time)


class ClusterWide(Struct, frozen=True):
    health: Health = Health()
    scale_up: Activity = Activity()
    scale_down: Activity = Activity()


class GroupStatus(Struct, frozen=True):
    name: Name
    health: GroupHealth
    scale_up: Activity = Activity()
    scale_down: Activity = Activity()


class Status(Struct, frozen=True):
    autoscaler_status: str = ""
    message: str = ""
    cluster_wide: ClusterWide = ClusterWide()
    node_groups: tuple[GroupStatus, ...] = ()
    problem: str = ""
    """Why it tells nothing about the groups, as a clause. It is not one of upstream's fields."""

    @property
    def stopped(self) -> bool:
        """Whether it scales none of its groups, as it finds the cluster unhealthy."""
        return self.cluster_wide.health.status == "Unhealthy"


def statuses(state: ClusterState) -> list[Status]:
    """A cluster may run several autoscalers, each in a namespace of its own.

    That of kube-system comes last, and has the last word on a group. Another may be a stray copy.
    """
    maps = state.objects.of(ConfigMap).values()
    in_order = sorted(maps, key=lambda each: (each.namespace == USUAL_NAMESPACE, each.key))
    return [parse_status(each.data.status) for each in in_order if each.name == STATUS_NAME]


@lru_cache(maxsize=16)
def parse_status(text: str) -> Status:
    """Whatever the text is, it raises nothing."""
    try:
        old = re.match(r"\s*(Cluster-autoscaler status|Cluster-wide:)", text)
        status = convert(_from_text(text) if old else _from_yaml(text), Status)
    except InputError as error:
        return Status(problem=f"its status cannot be read ({error})")
    if status.autoscaler_status == "Initializing" and not status.node_groups:
        return replace(status, problem="it is starting, and its status lists no group yet")
    if not (status.cluster_wide.health.status or status.node_groups):
        return replace(status, problem="its status lists no group")
    return replace(status, problem="")


def _from_yaml(text: str) -> Any:
    # Importing PyYAML would slow the start of every command.
    from scheduler_core.snapshot.yaml_reader import yaml_documents

    return next(yaml_documents(text.encode(errors="replace"), lambda _: None, dump=True), {})


def _from_text(text: str) -> dict[str, Any]:
    head, *groups = re.split(r"(?m)^ *Name: +", text)
    return {
        "autoscalerStatus": "Initializing" if "Initializing" in head else "Running",
        "clusterWide": _conditions(head),
        "nodeGroups": [{"name": g.partition("\n")[0].strip()} | _conditions(g) for g in groups],
    }


def _conditions(text: str) -> dict[str, Any]:
    found = {}
    for kind, status, facts, changed in _TEXT_CONDITION.findall(text):
        numbers = {name: int(n) for name, n in re.findall(r"\b(\w+)=(\d{1,9})\b", facts)}
        counts = numbers | {"registered": {"total": numbers.get("registered", 0)}}
        since = _go_time(changed)
        found[kind[0].lower() + kind[1:]] = numbers | {
            "status": status,
            "nodeCounts": counts,
            "lastTransitionTime": since and since.isoformat(),
        }
    return found


def _go_time(text: str) -> datetime | None:
    if match := _GO_TIME.search(text):
        with suppress(ValueError):
            return plausible_time(datetime.strptime(" ".join(match.groups()), "%Y-%m-%d %X %z"))
    return None
