"""The Deployment controller: it sizes one ReplicaSet for each revision, within its strategy."""

import math

from msgspec.structs import replace

from scheduler_core.controllers.api_server import ApiServer
from scheduler_core.controllers.quota import quota_refusal
from scheduler_core.controllers.replicaset import ReplicaSetController
from scheduler_core.controllers.workload import age, by_controller, reference_to, scaled
from scheduler_core.model.errors import ForbiddenError
from scheduler_core.model.meta import ObjectMeta, OwnerReference
from scheduler_core.model.pod import Pod
from scheduler_core.model.selectors import LabelSelector
from scheduler_core.model.workloads import (
    POD_TEMPLATE_HASH,
    Deployment,
    Owner,
    PodTemplate,
    ReplicaSet,
    WorkloadKey,
    WorkloadSpec,
)
from scheduler_core.state import ClusterState

_DEFAULT_SHARE = "25%"
# A ReplicaSet does not hear of quota that another one frees. It retries after a delay that doubles
# with each of its failed syncs, of which every new pod causes several. Measured with pods that take
# ten seconds to stop, its second wait is minutes long. Its third is then the longest there is.
_QUICK_RETRIES = 2
_LONGEST_BACK_OFF_SECONDS = 1000


def replica_sets_of(state: ClusterState, key: WorkloadKey) -> list[ReplicaSet]:
    """The oldest first."""
    return sorted(state.objects.index(ReplicaSet, by_controller)[key].values(), key=age)


def is_rolling_out(state: ClusterState, key: WorkloadKey) -> bool:
    """Whether it is a Deployment that wants pods of several revisions."""
    return sum(each.spec.replicas > 0 for each in replica_sets_of(state, key)) > 1


def rollout_limits(spec: WorkloadSpec) -> tuple[int, int]:
    """maxSurge and maxUnavailable, in pods."""
    if spec.strategy.type == "Recreate":
        return 0, spec.replicas
    limits = spec.strategy.rolling_update
    surge, unavailable = (
        scaled(_DEFAULT_SHARE if amount is None else amount, spec.replicas, round_up=up)
        for amount, up in ((limits.max_surge, True), (limits.max_unavailable, False))
    )
    # Rounding must not leave it with no way forward.
    return surge, min(unavailable if surge or unavailable else 1, spec.replicas)


class DeploymentController(ReplicaSetController):
    """It also does the work of its ReplicaSets' controller."""

    hash_label = POD_TEMPLATE_HASH

    def __init__(self, api: ApiServer, key: WorkloadKey) -> None:
        self._sets = {
            each.name.removeprefix(f"{key.name}-"): each for each in replica_sets_of(api.state, key)
        }
        super().__init__(api, key)
        self.retries = 0
        """How often in a row a ReplicaSet got more pods only by retrying after its back-off."""
        self.pauses = False
        """Whether it has waited for a retry that can take minutes."""
        self._backing_off: dict[str, str] = {}
        """By revision, the refusal after which its ReplicaSet waits."""
        self._overdue = False
        self.intends_pause = False
        """Whether the manifest itself pauses it."""
        self.sizes = {rev: rs.spec.replicas for rev, rs in self._sets.items() if rs.metadata.served}
        """Each ReplicaSet's `replicas`, the oldest first."""
        self.sizes |= {rev: len(pods) for rev, pods in self.active.items() if rev not in self.sizes}
        self._scaled_for = (
            self._bounds
            if self.owner and self.owner.metadata.served
            else (sum(self.sizes.values()),) * 2
        )
        if self.owner and self._has_unmade_revision(self.owner):
            self.target = self._new_revision()
            self.templates[self.target] = self.owner.spec.template

    @property
    def spec(self) -> WorkloadSpec:
        owner = self.known_owner()
        assert isinstance(owner, Deployment)
        return owner.spec

    @property
    def held(self) -> int:
        return self.size if self.intends_pause else 0

    def is_under_way(self) -> bool:
        conditions = self.owner.status.conditions if isinstance(self.owner, Deployment) else ()
        said = [each.reason for each in conditions if each.type == "Progressing"]
        done = said == ["NewReplicaSetAvailable"] if said else bool(self.progress().updated)
        return super().is_under_way() or (len(self._sets) > 1 and not done)

    def follow(self) -> None:
        super().follow()
        self.retries, self._backing_off, self._overdue = 0, {}, False

    def observe(self, key: str, pod: Pod | None) -> bool:
        if known := pod or self.pods.get(key):
            self._backing_off.pop(self.revision_of(known), None)
        return super().observe(key, pod)

    def retry(self) -> None:
        if self.target in self._backing_off and self._has_quota():
            slow = self.retries >= _QUICK_RETRIES
            self._overdue = slow and self.spec.progress_deadline_seconds < _LONGEST_BACK_OFF_SECONDS
            if self._overdue:
                return
            self.retries += 1
            self.pauses |= self.retries == _QUICK_RETRIES
        self._backing_off.clear()

    def _has_quota(self) -> bool:
        try:
            return not quota_refusal(self.model(self.target), self.api.state)
        except ForbiddenError:
            return False

    def holdup(self) -> str:
        if self._overdue and self.target in self._backing_off:
            return (
                "its quota has no room for the surge, so each step waits up to 17 minutes, which "
                "is past its progress deadline"
            )
        if self.spec.paused and not self.refusal:
            return "it is paused, until `kubectl rollout resume`"
        leaving = sorted(self.pods.keys() - self.states.keys())
        if leaving and self.spec.strategy.type == "Recreate":
            return f"Recreate waits for {leaving[0]}, which never finishes terminating"
        return super().holdup()

    def add_replica(self) -> Pod | None:
        self._size_new(self.sizes.get(self.target, 0))
        return None if self.refusal else super().add_replica()

    def sync(self) -> bool:
        if not (self.owner or self.pods):
            return False
        self.refusal, before = "", self.sizes.copy()
        if self.spec.paused or (any(before.values()) and self._scaled_for[0] != self.wanted):
            self._scale()
        elif self.spec.strategy.type == "Recreate":
            self._recreate()
        elif not self._scale_up_new():
            self._scale_down_old()
        again = self.sizes != before or self._scaled_for != self._bounds
        self._scaled_for = self._bounds
        for revision, size in self.api.in_any_order(list(self.sizes.items())):
            self._manage(revision, size)
        return again

    @property
    def _bounds(self) -> tuple[int, int]:
        """`replicas`, and that with the surge."""
        return self.wanted, self.wanted + rollout_limits(self.spec)[0]

    def _scale(self) -> None:
        """A change of `replicas` comes first: an old ReplicaSet grows before a new one exists."""
        sizes, (wanted, most) = self.sizes, self._bounds
        active = [revision for revision, size in sizes.items() if size]
        if len(active) < 2:
            latest = self.target if self.target in sizes else next(reversed(sizes), None)
            sizes.update(dict.fromkeys(active or ([] if latest is None else [latest]), wanted))
        elif self._scaled_for[0] == wanted == sizes.get(self.target) == self._ready(self.target):
            sizes.update({revision: 0 for revision in active if revision != self.target})
        elif self.spec.strategy.type != "Recreate":
            self._scale_in_proportion(active, most if wanted else 0)

    def _scale_in_proportion(self, active: list[str], allowed: int) -> None:
        sizes = self.sizes
        left = allowed - sum(sizes.values())
        growing = left > 0
        largest_first = sorted(active[::-1] if growing else active, key=lambda rev: -sizes[rev])
        for revision in largest_first:
            share = math.floor(sizes[revision] * allowed / max(self._scaled_for[1], 1) + 0.5)
            step = (min if growing else max)(share - sizes[revision], left) if left else 0
            sizes[revision] += step
            left -= step
        sizes[largest_first[0]] = max(sizes[largest_first[0]] + left, 0)

    def _recreate(self) -> None:
        self.sizes.update({revision: 0 for revision in self.sizes if revision != self.target})
        if all(self.revision_of(pod) == self.target for pod in self.pods.values()):
            self._size_new(self.wanted)

    def _scale_up_new(self) -> bool:
        size, (wanted, most) = self.sizes.get(self.target), self._bounds
        self._size_new(min((size or 0) + max(most - sum(self.sizes.values()), 0), wanted))
        # Without a new ReplicaSet, the controller goes no further.
        return size is None or size != self.sizes[self.target]

    def _scale_down_old(self) -> None:
        sizes, least = self.sizes, self.wanted - rollout_limits(self.spec)[1]
        old = [revision for revision, size in sizes.items() if size and revision != self.target]
        room = sum(sizes[revision] for revision in old) + self._ready(self.target) - least
        if room <= 0:
            return
        for revision in old:
            unhealthy = min(room, max(sizes[revision] - self._ready(revision), 0))
            sizes[revision] -= unhealthy
            room -= unhealthy
        spare = max(sum(map(self._ready, sizes)) - least, 0)
        for revision in old:
            taken = min(spare, sizes[revision])
            sizes[revision] -= taken
            spare -= taken

    def _ready(self, revision: str) -> int:
        return self.tally[revision, "ready"]

    def _size_new(self, size: int) -> None:
        if self.target not in self._sets and not self.active[self.target]:
            try:
                self._sets[self.target] = self.api.add(self._replica_set(self.target, size))
            except ForbiddenError as error:
                self.refusal = error.problem
                return
        self.sizes[self.target] = size

    def _manage(self, revision: str, size: int) -> None:
        stored, pods = self._sets.get(revision), self.active[revision]
        if stored and stored.spec.replicas != size:
            self._sets[revision] = replace(stored, spec=replace(stored.spec, replicas=size))
            self.api.put(self._sets[revision])
        if stored and stored.spec.replicas != size:
            self._backing_off.pop(revision, None)
        self._grow_or_wait(revision, size - len(pods))
        for pod in (
            self._first_to_go([*pods.values()], len(pods) - size) if len(pods) > size else ()
        ):
            (self.api.terminate if revision == self.target else self.retire)(pod)

    def _grow_or_wait(self, revision: str, more: int) -> None:
        earlier, self.refusal = self.refusal, self._backing_off.get(revision, "")
        if more > 0 and not self.refusal:
            self._grow(revision, more)
            if self.refusal.startswith("exceeded quota"):
                self._backing_off[revision] = self.refusal
        if revision == self.target and not self.refusal:
            self.retries, self._overdue = 0, False
        self.refusal = self.refusal or earlier

    def _replica_set(self, revision: str, size: int) -> ReplicaSet:
        """Default spreading finds a pod's siblings through its ReplicaSet."""
        template, own = self.templates[revision], self._own_labels(revision)
        labels, selector = template.metadata.labels | own, self.spec.selector or LabelSelector()
        [parent] = reference_to(self.known_owner())
        meta = ObjectMeta(
            f"{self.key.name}-{revision}",
            namespace=self.key.namespace,
            labels=labels,
            owner_references=(replace(parent, kind=self.key.kind),),
        )
        spec = WorkloadSpec(
            replace(selector, match_labels=selector.match_labels | own),
            replace(template, metadata=replace(template.metadata, labels=labels)),
            size,
        )
        return ReplicaSet(meta, spec)

    def _pod_owner(self, revision: str) -> tuple[OwnerReference]:
        return reference_to(self._sets.get(revision) or self._replica_set(revision, 0))

    def _known_templates(self) -> dict[str, PodTemplate]:
        return {revision: each.spec.template for revision, each in self._sets.items()}

    def _known_target(self) -> str | None:
        """Without digests, revisions that differ only in env look alike: take the last in use."""
        wanted = self.owner and self.owner.spec.template.spec
        alike = [rev for rev, known in self.templates.items() if known.spec == wanted]
        in_use = [revision for revision in alike if self.active[revision]]
        if self.owner and self.owner.spec.template.digest and self._has_digests():
            return super()._known_target()
        return next(reversed(in_use or alike), None)

    def _has_digests(self) -> bool:
        return any(
            each.metadata.served and each.spec.template.digest for each in self._sets.values()
        )

    def _has_unmade_revision(self, owner: Owner) -> bool:
        """Whether its template has no ReplicaSet yet, as when it was changed while paused."""
        return not self._is_target_known and (not self._siblings or self._has_digests())
