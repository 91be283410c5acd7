"""What stops cluster-autoscaler before it looks at a template: a pod's kind, or poor health."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from scheduler_core.controllers.api_server import ApiServer
from scheduler_core.controllers.autoscalers.cluster_autoscaler.events import Testimony
from scheduler_core.controllers.autoscalers.cluster_autoscaler.groups import NodeGroup, node_groups
from scheduler_core.controllers.autoscalers.cluster_autoscaler.obstacles import obstacle
from scheduler_core.controllers.autoscalers.cluster_autoscaler.readiness import (
    MAX_STARTUP,
    too_many_unready,
)
from scheduler_core.controllers.autoscalers.cluster_autoscaler.status import statuses
from scheduler_core.controllers.autoscalers.common.plan import Obstacle
from scheduler_core.model.duration import parse_duration
from scheduler_core.model.errors import InputError
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import span_text
from scheduler_core.state import ClusterState

EXPENDABLE_BELOW = -10
"""The default of --expendable-pods-priority-cutoff."""

_DELAY = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay"


class Holds:
    def __init__(self, api: ApiServer, testimony: Testimony) -> None:
        self._api, self._testimony = api, testimony
        self._of_groups: dict[str, list[Obstacle]] = {}

    def of_pod(self, pod: Pod) -> Obstacle | None:
        if pod.priority < EXPENDABLE_BELOW:
            why = f"it launches no node for a pod with a priority below {EXPENDABLE_BELOW}"
            return obstacle(None, "pod", why)
        now = self._api.now
        with suppress(KeyError, InputError):
            age = now - (pod.metadata.creation_timestamp or now)
            left = parse_duration(pod.metadata.annotations[_DELAY]) - age.total_seconds()
            # A short delay is part of the time that a node takes to come.
            if left > MAX_STARTUP.total_seconds():
                why = f"the pod's annotation {_DELAY} makes it wait for {span_text(left)} more"
                return obstacle(None, "pod", why)
        return None

    def of_group(self, group: NodeGroup) -> list[Obstacle]:
        if group.id not in self._of_groups:
            self._of_groups[group.id] = [obstacle(group, "pool", why) for why in self._ills(group)]
        return self._of_groups[group.id]

    @cached_property
    def of_cluster(self) -> list[Obstacle]:
        api, found = self._api, []
        if all(each.stopped for each in statuses(api.state)):
            found.append(obstacle(None, "pool", "it has stopped, as too many nodes are not ready"))
        elif count := self._newly_unready(lambda state: state.nodes.objects):
            found.append(obstacle(None, "pool", f"it stops, as {count} nodes are not ready"))
        limit = self._testimony.cluster_limit
        if "total nodes" in limit and len(api.state.nodes) >= len(api.before.nodes):
            why = f'the cluster is at its --max-nodes-total, as its event says: "{limit}"'
            found.append(obstacle(None, "limit", why))
        return found

    @property
    def unread(self) -> list[Obstacle]:
        problems = filter(None, (each.problem for each in statuses(self._api.state)))
        whys = (f"cluster-autoscaler's groups are not known, as {each}" for each in problems)
        return [obstacle(None, "unknown", why) for why in whys]

    def _ills(self, group: NodeGroup) -> Iterator[str]:
        def nodes(state: ClusterState) -> list[Node]:
            groups = node_groups(state, self._api.before)
            names = (name for each in groups if each.id == group.id for name in each.nodes)
            return [state.objects.of(Node)[name] for name in names]

        if group.status.stopped and not self.of_cluster:
            yield "its cluster-autoscaler has stopped, as too many nodes are not ready"
        if not group.healthy:
            yield "it is unhealthy, as too many of its nodes are not ready"
        elif count := self._newly_unready(nodes):
            yield f"it is unhealthy, as {count} of its nodes are not ready"
        if group.backoff:
            yield group.backoff

    def _newly_unready(self, nodes: Callable[[ClusterState], Sequence[Node]]) -> str:
        """For the input itself the status decides, since it knows the real thresholds."""
        api = self._api
        count = too_many_unready(nodes(api.state), api.now)
        return "" if count and too_many_unready(nodes(api.before), api.now) else count
