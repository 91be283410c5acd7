"""Places many equal replicas without the controller, the queue and the binding cycle for each."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count, islice
from string import digits

from msgspec.structs import replace

from scheduler_core.controllers.quota import charged, copies_admitted
from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.room import Rooms
from scheduler_core.model.pod import Pod
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.state.arrays import Ints

_REPLICAS_PER_REPORT = 256


class EqualReplicas:
    """Copies of a replica that the scheduler has placed. They go where it would put them."""

    def __init__(self, sandbox: Sandbox, first: Pod, most: int) -> None:
        """`first` is as it was created."""
        self._sandbox, self._first = sandbox, first
        self._most = copies_admitted(first, sandbox.state, most)
        rooms = Rooms(sandbox.engine, sandbox.state, sandbox.now)
        attempt = rooms.plain_attempt(first)
        self._capacity = rooms.capacity(attempt, self._most) if attempt else None
        # Which nodes are sampled depends on where the scheduler's last search has ended.
        self._can_score = bool(attempt and sandbox.engine.percentage_for(attempt.profile) is None)

    @property
    def sure(self) -> int:
        """How many fit for certain, before any is placed."""
        return 0 if self._capacity is None else min(int(self._capacity.sum()), self._most)

    def place(self, report: Callable[[int], None]) -> Counter[str]:
        """By node. Any that it leaves are for the controller and the scheduler."""
        sandbox, first, placed = self._sandbox, self._first, Counter[str]()
        started = sandbox.state.objects.of(Pod)[first.key].status
        for done, (pod, node) in enumerate(self._destinations()):
            sandbox.count_new_pods(1)
            sandbox.created[pod.key], sandbox.placements[pod.key] = pod, node
            sandbox.put_status(sandbox.bound_to(Pod(pod.metadata, pod.spec, started), node))
            placed[node] += 1
            if done % _REPLICAS_PER_REPORT == 0:
                report(done)
        for quota in charged(first, sandbox.state, placed.total()) if placed else ():
            sandbox.put(quota)
        return placed

    def _destinations(self) -> Iterator[tuple[Pod, str]]:
        """Each must be placed before the next is asked for."""
        capacity, names = self._capacity, self._sandbox.state.nodes.names
        if capacity is not None and capacity.sum() <= self._most:
            # Every node ends up full, so scores would only decide in which order.
            each = (
                name
                for name, replicas in zip(names, capacity, strict=True)
                for _ in range(replicas)
            )
            return zip(self._copies(), each, strict=False)
        pods = islice(self._copies(), self._most * self._can_score)
        return self._attempted(pods) if capacity is None else self._scored(pods, capacity.copy())

    def _scored(self, pods: Iterator[Pod], left: Ints) -> Iterator[tuple[Pod, str]]:
        """There is room for all, and the filters have said where."""
        sandbox, feasible = self._sandbox, left > 0
        cycle = Cycle(sandbox.state, self._first, sandbox.now, seed=sandbox.seed)
        for pod in pods:
            cycle.pod, cycle.info = pod, cycle.info.describing(pod)
            cycle.info.key = pod.key
            row = sandbox.engine.choose(cycle, feasible)
            left[row] -= 1
            if not left[row]:
                feasible = left > 0
            yield pod, cycle.nodes.names[row]

    def _attempted(self, pods: Iterator[Pod]) -> Iterator[tuple[Pod, str]]:
        sandbox = self._sandbox
        for pod in pods:
            cycle = Cycle(sandbox.state, pod, sandbox.now, seed=sandbox.seed)
            cycle.post_filters = False
            if (node := sandbox.engine.attempt(cycle).decision.node) is None:
                return
            yield pod, node

    def _copies(self) -> Iterator[Pod]:
        """With the names that the controller would give them, since those break ties."""
        first, sandbox = self._first, self._sandbox
        stem = first.name.rstrip(digits)
        for number in count(int(first.name.removeprefix(stem)) + 1):
            key = f"{first.namespace}/{stem}{number}"
            if key not in sandbox.state.objects.of(Pod) and key not in sandbox.removed:
                uid = f"what-if-{sandbox.state.revision}"
                meta = replace(first.metadata, name=f"{stem}{number}", uid=uid)
                yield Pod(meta, first.spec, first.status)
