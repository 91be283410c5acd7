"""The DaemonSet controller: one pod on each node that its template allows."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from scheduler_core.controllers.api_server import ApiServer
from scheduler_core.controllers.daemon_pods import (
    daemon_tolerations,
    pinned_to_node,
    target_nodes,
    tolerates_node,
)
from scheduler_core.controllers.workload import WorkloadController, age, by_controller, scaled
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod, PodSpec
from scheduler_core.model.workloads import ControllerRevision, DaemonSet, Strategy, WorkloadKey
from scheduler_core.plugins.common.node_selectors import matching_nodes
from scheduler_core.state.arrays import Mask


def _node_of(pod: Pod) -> str:
    return next(target_nodes(pod), "")


class DaemonSetController(WorkloadController):
    """Unless it follows its spec, it looks only at the nodes on which something has happened."""

    def __init__(self, api: ApiServer, key: WorkloadKey) -> None:
        super().__init__(api, key)
        self.on_node: defaultdict[str, dict[str, Pod]] = defaultdict(dict)
        for pod in self.pods.values():
            self.on_node[_node_of(pod)][pod.key] = pod
        self._due: dict[str, None] = {}
        self._wanted = {node for node in self.on_node if node in api.state.objects.of(Node)}
        self._outdated: dict[str, None] = {}
        """Nodes whose old pod is Ready, and waits for its turn."""
        self._busy: set[str] = set()
        """Nodes that count against maxUnavailable, or against maxSurge."""
        self._selection: tuple[object, object, Mask] | None = None

    @property
    def strategy(self) -> Strategy:
        return self.owner.spec.update_strategy if isinstance(self.owner, DaemonSet) else Strategy()

    @property
    def limits(self) -> tuple[int, int]:
        """maxSurge and maxUnavailable, in nodes."""
        given = self.strategy.rolling_update
        amounts = (
            given.max_surge or 0,
            1 if given.max_unavailable is None else given.max_unavailable,
        )
        surge, unavailable = (scaled(each, len(self._wanted), round_up=True) for each in amounts)
        return surge, unavailable if surge or unavailable else 1

    @property
    def wanted(self) -> int:
        return len(self._wanted)

    @property
    def held(self) -> int:
        return self.size if self.strategy.type == "OnDelete" else 0

    @property
    def is_complete(self) -> bool:
        """A pod may stay on a node that would get no new one, so the numbers need not match."""
        now = self.progress()
        served = all(self._live(node) for node in self._wanted)
        return served and not (now.pending or self.why_stuck) and now.old <= self.held

    def is_under_way(self) -> bool:
        """A Pending pod is the rollout's if its node was there before the revision was."""
        objects = self.api.state.objects
        revisions = objects.index(ControllerRevision, by_controller)[self.key].values()
        pending = (self.pods[key] for key, state in self.states.items() if state == "pending")
        nodes = filter(None, (objects.get(Node, _node_of(pod)) for pod in pending))
        began = max(map(age, revisions))[0] if len(revisions) > 1 else None
        return super().is_under_way() or bool(began and any(age(n)[0] <= began for n in nodes))

    def follow(self) -> None:
        super().follow()
        self.look_at(self.api.in_any_order(list(self.api.state.nodes.names)))

    def look_at(self, nodes: Iterable[str]) -> None:
        """These nodes have come, changed or gone."""
        self._due.update(dict.fromkeys(nodes))

    def run_on(self, node: str, like: Pod) -> None:
        """For a DaemonSet that the input lacks: a new node that is like that of one of its pods."""
        self._siblings.setdefault(self.target, like)
        self._wanted.add(node)
        self.look_at([node])

    def observe(self, key: str, pod: Pod | None) -> bool:
        if known := self.pods.get(key) or pod:
            node = _node_of(known)
            self.on_node[node].pop(key, None)
            if pod and not pod.finished:
                self.on_node[node][key] = pod
            self._due[node] = None
        return super().observe(key, pod)

    def unreplaced(self) -> list[Pod]:
        lacking = {_node_of(pod): pod for pod in self.vacancies if not self._live(_node_of(pod))}
        return [pod for node, pod in lacking.items() if node in self._wanted]

    def sync(self) -> bool:
        self.refusal = ""
        due, self._due = list(self._due), {}
        stays = {node: self._consider(node) for node in due}
        surge, unavailable = self.limits
        for node in due:
            self._manage(node, may_stay=stays[node], surges=bool(surge))
        while self._outdated and len(self._busy) < (surge or unavailable) and not self.refusal:
            node = next(iter(self._outdated))
            if self._replace_on(node, surges=bool(surge)):
                del self._outdated[node]
                self._busy.add(node)
        return False

    def why_unwanted(self, node: Node) -> str:
        """Why the node gets no pod. Empty if it gets one."""
        if self.is_inferred:
            pod = next(reversed(self._siblings.values()), None)
            selected = pod and pod.spec.node_selector.items() <= node.metadata.labels.items()
            suits = pod and selected and tolerates_node(pod.spec, node)
            return "" if suits and node.name in self._wanted else "it has no pod on such a node"
        if not self._selects(node):
            return "the DaemonSet does not select it"
        return (
            "" if tolerates_node(self._template, node) else "it has a taint that is not tolerated"
        )

    def pod_for(self, node: str) -> Pod:
        """Raises InputError."""
        return self._finished(self.model(self.target), f"{self.key.name}-{node}")

    @property
    def _template(self) -> PodSpec:
        assert self.owner
        return self.owner.spec.template.spec

    def _selects(self, node: Node) -> bool:
        table, template = self.api.state.nodes, self._template
        if (
            not self._selection
            or self._selection[0] is not table
            or self._selection[1] is not template
        ):
            self._selection = table, template, matching_nodes(Pod(node.metadata, template), table)
        return bool(self._selection[2][table.row[node.name]]) and template.node_name in (
            "",
            node.name,
        )

    def _live(self, node: str) -> list[Pod]:
        return [pod for pod in self.on_node[node].values() if not pod.terminating]

    def _consider(self, name: str) -> bool:
        """Notes whether the node should get a pod. Returns whether one that it has may stay."""
        node = self.api.state.objects.get(Node, name)
        if node and not self.why_unwanted(node):
            self._wanted.add(name)
        else:
            self._wanted.discard(name)
        if node is None or self.is_inferred:
            return node is not None
        return self._selects(node) and tolerates_node(self._template, node, only="NoExecute")

    def _manage(self, node: str, *, may_stay: bool, surges: bool) -> None:
        self._busy.discard(node)
        live, rolling = self._live(node), self.rolls and self.strategy.type != "OnDelete"
        new = next((pod for pod in live if self.revision_of(pod) == self.target), None)
        olds = (pod for pod in live if self.revision_of(pod) != self.target)
        old = next(olds, None)
        # An abandoned rollout has left its surge here. Only the oldest pod stays.
        for pod in olds if rolling and may_stay else ():
            self.api.terminate(pod)
        if not (may_stay and rolling and old and not new and self.is_ready(old)):
            self._outdated.pop(node, None)
        if not may_stay:
            for pod in live:
                self.api.terminate(pod)
        elif not live:
            if node in self._wanted and (surges or not self.on_node[node]):
                self._add(node)
            if not surges and (node in self._wanted or self.on_node[node]):
                self._busy.add(node)
        elif not rolling:
            return
        elif old and new and self.is_ready(new):
            self.retire(old, new)
        elif new:
            if not self.is_ready(new) and (old or not surges):
                self._busy.add(node)
        elif old and self.is_ready(old):
            self._outdated[node] = None
        elif self._replace_on(node, surges=surges):
            self._busy.add(node)

    def _replace_on(self, node: str, *, surges: bool) -> bool:
        if surges and node in self._wanted:
            return self._add(node)
        for pod in self._live(node):
            self.vacancies.append(pod)
            self.api.terminate(pod)
        return True

    def _add(self, node: str) -> bool:
        old = next((pod for pod in reversed(self.vacancies) if _node_of(pod) == node), None)
        created = self.add_pod(self.target, old, f"{self.key.name}-{node}")
        if created is None:
            self._due[node] = None
        return created is not None

    def _finished(self, pod: Pod, hint: str) -> Pod:
        spec = pinned_to_node(pod.spec, hint.removeprefix(f"{self.key.name}-"))
        return replace(pod, spec=replace(spec, tolerations=daemon_tolerations(spec)))
