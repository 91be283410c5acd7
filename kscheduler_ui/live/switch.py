"""Switching live mode on and off, and what that would mean."""

import shlex

from kscheduler_ui.clusters.cache import open_cluster
from kscheduler_ui.clusters.following import RbacCheck, connect, live_config_of, own_names
from kscheduler_ui.clusters.models import Cluster, Following
from kscheduler_ui.clusters.presence import presence_of
from kscheduler_ui.common.errors import LoadingError, MissingError
from scheduler_core.cluster import lease
from scheduler_core.cluster.connection import ClusterError
from scheduler_core.cluster.rbac import missing_permissions
from scheduler_core.model.errors import InputError
from scheduler_core.model.pod import Pod


def check_rights(following: Following) -> RbacCheck:
    if following.cluster.source == Cluster.Source.DEMO:
        return RbacCheck([])
    try:
        with connect(following) as connection:
            plan = live_config_of(following)
            return RbacCheck(missing_permissions(connection, plan.lease_namespace, plan.lease_name))
    except (ClusterError, InputError) as error:
        return RbacCheck([], str(error))


def waiting_for_us(following: Following, *, wait: bool = False) -> list[Pod] | None:
    """The most important first. None if the cluster has not been read or loaded yet, or if the
    part of it that may be read has none.
    """
    names = own_names(following)
    try:
        with open_cluster(following.cluster, wait=wait) as at:
            pods = [pod for pod in at.state.waiting.values() if pod.scheduler_name in names]
    except (MissingError, LoadingError):
        return None
    presence = presence_of(following.cluster)
    if not pods and presence and presence.status.health.partial:
        return None
    return sorted(pods, key=lambda pod: (-pod.priority, pod.key))


def lift_stop(following: Following) -> None:
    """Undo `kscheduler live off`. Raises ClusterError or InputError."""
    if following.cluster.source != Cluster.Source.DEMO:
        with connect(following) as connection:
            plan = live_config_of(following)
            lease.set_switch(connection, plan.lease_namespace, plan.lease_name, on=True)


def stop_command(following: Following) -> str:
    plan = live_config_of(following)
    words = ["kscheduler", "live", "off", f"--scheduler-name={plan.names[0]}"]
    words += [f"--lock-object-namespace={plan.lease_namespace}"]
    words += [f"--lock-object-name={plan.lease_name}"] * (plan.lease_name != plan.names[0])
    return shlex.join(words + ([f"--context={following.context}"] if following.context else []))
