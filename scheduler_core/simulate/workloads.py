"""Finds a workload by name, and counts how many more of its pods fit."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from scheduler_core.controllers.controller import pods_by_workload
from scheduler_core.controllers.workload import WorkloadController, age
from scheduler_core.framework.room import Rooms, has_claims
from scheduler_core.model.coercion import did_you_mean
from scheduler_core.model.errors import InputError
from scheduler_core.model.kinds import KINDS
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import listed
from scheduler_core.model.workloads import TOP_KINDS, Owner, WorkloadKey, workload_of
from scheduler_core.simulate.equal_replicas import EqualReplicas
from scheduler_core.simulate.sandbox import Sandbox, is_static_or_daemon
from scheduler_core.state import ClusterState
from scheduler_core.state.objects import owner_of

_FIRST_BATCH, _MAX_BATCH = 8, 256
# Time enough for a pod to start. A run with an end does not call on the autoscalers.
_UNTIL_STARTED = timedelta(milliseconds=500)
MAX_ON_NEW_NODES = 500
"""How many replicas are counted beyond those that fit now, as a pool may have no limit."""


@dataclass(frozen=True)
class FoundWorkload:
    """A workload and its live pods."""

    namespace: str
    kind: str
    name: str
    owner: Owner | None
    """None if the input has only its pods."""
    pods: list[Pod]
    """Those that have neither finished nor are being deleted, the oldest first."""

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"

    @property
    def key(self) -> WorkloadKey:
        return WorkloadKey(self.namespace, self.kind, self.name)

    @property
    def reference(self) -> str:
        return str(self.key)


def find_workload(state: ClusterState, reference: str) -> FoundWorkload:
    """`namespace/name` or `namespace/Kind/name`. A pod with no controller is its own workload."""
    *first, name = reference.split("/")
    namespace, wanted = (first or ["default"])[0], "".join(first[1:]).lower()
    index = state.objects.index(Pod, pods_by_workload)
    pods = sorted(index[namespace, name].values(), key=age)
    kinds = {workload_of(pod)[0] for pod in pods}
    kinds |= {kind for kind in TOP_KINDS if state.objects.get(KINDS[kind], name, namespace)}
    kinds = {kind for kind in kinds if wanted in ("", kind.lower())}
    if not kinds:
        hint = did_you_mean(f"{namespace}/{name}", ["/".join(key) for key in index])
        raise InputError(f"there is no workload {reference}{hint}")
    if len(kinds) > 1:
        forms = listed((f"{namespace}/{kind}/{name}" for kind in sorted(kinds)), joint="or")
        raise InputError(f"{reference} is ambiguous: write {forms}")
    [kind] = kinds
    owner = owner_of(state.objects, WorkloadKey(namespace, kind, name))
    above = owner.metadata.controller if owner and not pods else None
    if above and above.kind == "Deployment":
        raise InputError(f"{reference} belongs to a Deployment: write {namespace}/{above.name}")
    alive = [p for p in pods if workload_of(p)[0] == kind and not (p.finished or p.terminating)]
    return FoundWorkload(namespace, kind, name, owner, alive)


def fill(
    sandbox: Sandbox,
    controller: WorkloadController,
    bound: int,
    report: Callable[[int, int], None] = lambda done, total: None,
    foresee: Callable[[int], None] = lambda at_least: None,
) -> tuple[Counter[str], str]:
    """Adds replicas until one finds no node, is refused, or `bound` have one.

    Returns them by node, and the key of the first that found none. The controller must be one
    that the sandbox does not run, or it would delete them again. `foresee` may hear early how many
    are sure to fit.
    """
    placed, batch = _start_with_copies(sandbox, controller, bound, report, foresee)
    size = _FIRST_BATCH
    while placed.total() < bound and not controller.refusal:
        while len(batch) < min(size, bound - placed.total()) and (pod := controller.add_replica()):
            batch.append(pod.key)
        sandbox.run()
        placed.update(filter(None, map(sandbox.placements.get, batch)))
        report(placed.total(), bound)
        if stuck := next((key for key in batch if key not in sandbox.placements), ""):
            return placed, stuck
        batch, size = [], min(2 * size, _MAX_BATCH)
    return placed, ""


def _start_with_copies(
    sandbox: Sandbox,
    controller: WorkloadController,
    bound: int,
    report: Callable[[int, int], None] = lambda done, total: None,
    foresee: Callable[[int], None] = lambda at_least: None,
) -> tuple[Counter[str], list[str]]:
    """One replica takes the usual way, and the others copy it if they can.

    Returns those that it has placed by node, and the key of any that it has only created.
    """
    if bound < 1 or not controller.numbers_equal_pods or not (first := controller.add_replica()):
        return Counter(), []
    # Any other may need its fellows, as a member of a gang does.
    attempt = Rooms(sandbox.engine, sandbox.state, sandbox.now).plain_attempt(first)
    if attempt and not has_claims(attempt.cycle.info):
        sandbox.run(sandbox.now + _UNTIL_STARTED)
    if (node := sandbox.placements.get(first.key)) is None:
        return Counter(), [first.key]
    copies = EqualReplicas(sandbox, first, bound - 1)
    foresee(1 + copies.sure)
    return Counter([node]) + copies.place(lambda done: report(1 + done, bound)), []


def fill_at_once(sandbox: Sandbox, controller: WorkloadController, total: int) -> tuple[int, str]:
    """Like `fill`, but an autoscaler sees them all together, as after `kubectl scale`.

    Those that `fill` has made count. Returns how many have a node, and the first that has none.
    """
    if all(map(is_static_or_daemon, sandbox.created.values())):
        _start_with_copies(sandbox, controller, total)
    own = [key for key, pod in sandbox.created.items() if not is_static_or_daemon(pod)]
    while len(own) < total and (pod := controller.add_replica()):
        own.append(pod.key)
    sandbox.run()
    stuck = [key for key in own if key not in sandbox.placements]
    return len(own) - len(stuck), next(iter(stuck), "")
