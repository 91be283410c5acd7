"""The rules by which Karpenter leaves a node alone. `consolidation` finds places for its pods."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cached_property
from math import inf

from scheduler_core.controllers.autoscalers.common.holds import (
    Floor,
    Hold,
    ScaleDownRules,
    Statement,
)
from scheduler_core.controllers.autoscalers.karpenter.budgets import (
    DisruptionReason,
    PoolSize,
    budget_holds,
)
from scheduler_core.disruption.check import (
    DO_NOT_DISRUPT,
    SAFE_TO_EVICT,
    SCALE_DOWN_DISABLED,
    seconds_protected,
)
from scheduler_core.model.duration import parse_duration
from scheduler_core.model.errors import InputError
from scheduler_core.model.event import DISRUPTION_REASONS, Event
from scheduler_core.model.karpenter import INITIALIZED, NODE_POOL, NodeClaim, NodePool
from scheduler_core.model.meta import plausible_time
from scheduler_core.model.node import Node, Taint, is_tolerated
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import counted, listed, span_text
from scheduler_core.model.workloads import workload_of

DISRUPTED = Taint("karpenter.sh/disrupted", "NoSchedule")

_NOMINATION = timedelta(seconds=20)


class KarpenterRules(ScaleDownRules):
    autoscaler = "Karpenter"
    overrides = frozenset({"bare pod", "job", "local data", "system pod"})

    def manages(self, node: Node) -> bool:
        """It goes by the NodeClaim. The label has to do if there are none, or for a new node."""
        if node.name in self._claims:
            return True
        orphan = self._claims and node.metadata.served
        return NODE_POOL in node.metadata.labels and not orphan

    def leaving(self, node: Node) -> bool:
        claim = self._claims.get(node.name)
        deleted = node.metadata.deletion_timestamp or (claim and claim.metadata.deletion_timestamp)
        return bool(deleted) or any(taint.key == DISRUPTED.key for taint in node.spec.taints)

    def holds(self, node: Node) -> Iterator[Hold]:
        yield from self._node_holds(node)
        yield from self.pod_holds(node)
        pool, name = self._pool(node), node.metadata.labels.get(NODE_POOL, "")
        if pool is None and self.state.objects.of(NodePool):
            yield Hold("policy", f"its NodePool, {name or 'which it does not name'}, is gone")
        elif pool is None:
            yield Hold("unknown", f"the input lacks its NodePool, {name}", "doubt")
        elif floor := self.floor(node):
            if not floor.nodes:
                yield Hold("minimum", floor.why)
        else:
            empty = not self.movable(node)
            yield from self._policy_holds(node, pool, empty)
            yield from self._budget_holds(pool, "Empty" if empty else "Underutilized")

    def pod_holds(self, node: Node) -> Iterator[Hold]:
        for pod in self.pods_on(node):
            if pod.terminating:
                continue
            if (seconds := self._seconds_protected(pod)) > 0:
                left = f" for another {span_text(seconds)}" if seconds < inf else ""
                yield Hold("annotation", f"{pod.key} has {DO_NOT_DISRUPT}{left}", pod=pod.key)
            elif not (pod.is_static or is_tolerated(DISRUPTED, pod.spec.tolerations)):
                yield from self._eviction_holds(pod)

    def movable(self, node: Node) -> list[Pod]:
        """A StatefulSet makes a terminating pod again only once it is gone."""
        return [
            pod
            for pod in self.pods_on(node)
            if not (pod.is_static or pod.is_daemon)
            if not pod.terminating or workload_of(pod)[0] == "StatefulSet"
        ]

    def floor(self, node: Node) -> Floor | None:
        pool = self._pool(node)
        if pool is None or pool.spec.replicas is None or self.leaving(node):
            return None
        why = f"the NodePool {pool.name} is static, and keeps {counted(pool.spec.replicas, 'node')}"
        return Floor(pool.name, max(self._sizes[pool.name][1] - pool.spec.replicas, 0), why)

    def is_drifting(self, node: Node) -> bool:
        """Whether it is about to replace the node, as that no longer matches its NodePool."""
        claim, pool = self._claims.get(node.name), self._pool(node)
        if not (claim and pool and claim.status.holds("Drifted")):
            return False
        holds = [*self._node_holds(node), *self._budget_holds(pool, "Drifted")]
        return not (
            holds or (not claim.spec.termination_grace_period and any(self.pod_holds(node)))
        )

    def statements(self, node: Node) -> Iterator[Statement]:
        newest: dict[str, Event] = {}
        events = self.state.objects.index(Event, _node_name)[node.name].values()
        for event in sorted(events, key=lambda each: each.last_seen or self.now, reverse=True):
            own = node.metadata.uid in ("", event.involved_object.uid or node.metadata.uid)
            # Every new node gets this one, which then stays for an hour.
            outdated = (
                event.message == "Node isn't initialized" and INITIALIZED in node.metadata.labels
            )
            if own and not outdated:
                newest.setdefault(event.reason, event)
        return (Statement(each.reason, each.message, each.last_seen) for each in newest.values())

    def notes(self, node: Node) -> Iterator[str]:
        unheeded = [SCALE_DOWN_DISABLED] * (
            node.metadata.annotations.get(SCALE_DOWN_DISABLED) == "true"
        )
        if any(p.metadata.annotations.get(SAFE_TO_EVICT) == "false" for p in self.pods_on(node)):
            unheeded.append(SAFE_TO_EVICT)
        if unheeded:
            yield f"Karpenter does not heed {listed(unheeded)}. It heeds {DO_NOT_DISRUPT}."
        claim = self._claims.get(node.name)
        if claim and (
            left := self._left(claim.metadata.creation_timestamp, claim.spec.expire_after)
        ):
            yield f"It expires in {span_text(left)}. Karpenter then drains it, despite budgets."

    def _node_holds(self, node: Node) -> Iterator[Hold]:
        if node.metadata.labels.get(INITIALIZED) != "true":
            yield Hold("starting", "it is not initialised yet", "passing")
        if node.metadata.annotations.get(DO_NOT_DISRUPT) == "true":
            yield Hold("annotation", f"it has {DO_NOT_DISRUPT}")
        if pod := self._nominations.get(node.name):
            yield Hold("nominated", f"it is meant for the Pending pod {pod}", "passing", pod)

    def _eviction_holds(self, pod: Pod) -> Iterator[Hold]:
        pdbs, ready = self._pdbs.covering(pod), pod.condition("Ready")
        if len(pdbs) > 1:
            names = listed(pdb.key for pdb in pdbs)
            why = f"{pod.key} is under the PDBs {names}, and no pod under two can be evicted"
            yield Hold("budget", why, pod=pod.key)
        elif not (
            pdbs
            and pdbs[0].spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
            and ready
            and ready.status == "False"
        ):
            yield from self.pdb_holds(pod)

    def _policy_holds(self, node: Node, pool: NodePool, empty: bool) -> Iterator[Hold]:
        policy, subject = pool.spec.disruption, f"the NodePool {pool.name}"
        if policy.consolidate_after == "Never":
            yield Hold("policy", f"{subject} has consolidateAfter: Never")
            return
        if policy.consolidation_policy == "WhenEmpty" and not empty:
            pods = counted(len(self.movable(node)), "pod")
            why = f"{subject} has consolidationPolicy: WhenEmpty, and the node has {pods}"
            yield Hold("policy", why, "soft")
        if left := self._left(self._quiet_since(node), policy.consolidate_after):
            why = (
                f"no pod may come or go for another {span_text(left)}, as {subject} has "
                f"consolidateAfter: {policy.consolidate_after}"
            )
            yield Hold("delay", why, "passing")

    def _budget_holds(self, pool: NodePool, reason: DisruptionReason) -> list[Hold]:
        if (pool.name, reason) not in self._budgets:
            size = self._sizes[pool.name][0]
            self._budgets[pool.name, reason] = list(budget_holds(pool, size, reason, self.now))
        return self._budgets[pool.name, reason]

    def _quiet_since(self, node: Node) -> datetime | None:
        if (claim := self._claims.get(node.name)) is None:
            started = (pod.status.start_time for pod in self.movable(node))
            return max(filter(None, [node.metadata.creation_timestamp, *started]), default=None)
        initialized = claim.status.condition("Initialized")
        last = plausible_time(claim.status.last_pod_event_time)
        return last or (initialized.last_transition_time if initialized else None)

    def _left(self, since: datetime | None, duration: str) -> float:
        """In seconds. 0 also for "Never", the only other value that the CRDs accept."""
        try:
            return (
                max(parse_duration(duration) - (self.now - since).total_seconds(), 0)
                if since
                else 0
            )
        except InputError:
            return 0

    def _seconds_protected(self, pod: Pod) -> float:
        try:
            return seconds_protected(
                pod, pod.metadata.annotations.get(DO_NOT_DISRUPT, ""), self.now
            )
        except InputError:
            return 0

    def _pool(self, node: Node) -> NodePool | None:
        return self.state.objects.get(NodePool, node.metadata.labels.get(NODE_POOL, ""))

    @cached_property
    def _budgets(self) -> dict[tuple[str, str], list[Hold]]:
        return {}

    @cached_property
    def _claims(self) -> dict[str, NodeClaim]:
        return {each.status.node_name: each for each in self.state.objects.of(NodeClaim).values()}

    @cached_property
    def _sizes(self) -> dict[str, tuple[PoolSize, int]]:
        """For each pool, its size for budgets, and how many of its nodes are not leaving."""
        table, sizes = self.state.nodes, {}
        members = table.labels.topology(NODE_POOL).members
        for pool in self.state.objects.of(NodePool):
            nodes = [table.objects[row] for row in members.get(pool, ())]
            nodes = list(filter(self.manages, nodes))
            counting = list(filter(self._counts_for_budgets, nodes))
            size = PoolSize(len(counting), sum(self.leaving(n) or not n.ready for n in counting))
            sizes[pool] = size, sum(not self.leaving(node) for node in nodes)
        return sizes

    def _counts_for_budgets(self, node: Node) -> bool:
        claim = self._claims.get(node.name)
        ending = claim and claim.status.holds("InstanceTerminating")
        return node.metadata.labels.get(INITIALIZED) == "true" and not ending

    @cached_property
    def _nominations(self) -> dict[str, str]:
        """Karpenter keeps them in memory, so only its events show them."""
        found = {}
        for event in self.state.objects.of(Event).values():
            subject, seen = event.involved_object, event.last_seen
            if event.reason == "Nominated" and seen and self.now - seen < _NOMINATION:
                node = event.message.partition(" node/")[2]
                found[node] = f"{subject.namespace or event.namespace}/{subject.name}"
        return found


def _node_name(event: Event) -> Iterator[str]:
    if event.reason in DISRUPTION_REASONS and event.is_kept:
        yield event.involved_object.name
