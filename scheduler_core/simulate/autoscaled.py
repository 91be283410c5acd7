"""The autoscalers' part in a what-if: the nodes that it needs, who waits, and who gets none."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence

from msgspec.structs import replace

from scheduler_core.controllers.autoscalers import has_autoscaler
from scheduler_core.controllers.autoscalers.cluster_autoscaler.groups import node_groups
from scheduler_core.controllers.autoscalers.karpenter.pools import nodes_of
from scheduler_core.controllers.workload import WorkloadController
from scheduler_core.model.placeholders import is_placeholder
from scheduler_core.model.text import listed
from scheduler_core.model.workloads import WorkloadKey, workload_key
from scheduler_core.simulate.autoscaling import running_pods
from scheduler_core.simulate.launches import (
    Fate,
    IncomingNode,
    LaunchedNode,
    PoolReason,
    nodes_that_came,
    of_usable_pools,
    refusal_clause,
    total_price,
)
from scheduler_core.simulate.measures import ResultStruct
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.simulate.simulation import Simulation


class Wait(ResultStruct, frozen=True):
    """A workload's pods that have a place only once new nodes have come."""

    workload: str
    """As `namespace/Kind/name`."""
    pods: list[str]
    down: int
    """How many fewer of its pods run meanwhile than before."""
    left: int
    """How many still run."""

    @property
    def name(self) -> str:
        namespace, _, name = self.workload.split("/", 2)
        return f"{namespace}/{name}"


class NoNode(ResultStruct, frozen=True):
    """Pods that the autoscalers leave without a node, for the same reasons."""

    pods: list[str]
    why: str
    """Of the pools that are meant for them, if any are."""
    pools: list[PoolReason]
    """Empty if no pool has refused."""


class Spend(ResultStruct, frozen=True):
    """What the orders of events that were tried came to."""

    orders: int = 1
    """In how many of them pods needed new nodes."""
    most_nodes: int = 0
    highest_price: float | None = None


class Autoscaled(ResultStruct, frozen=True):
    enabled: bool
    launches: list[LaunchedNode] = []
    """Those that the change brings about."""
    price: float | None = None
    """Of `launches`, less what their Pending pods would cost anyway. None if one has no price."""
    anyway: list[LaunchedNode] = []
    """Those that would be launched without the change too, for pods that were Pending."""
    incoming: list[IncomingNode] = []
    """Nodes that had been asked for already, and that pods of the change go to."""
    waits: list[Wait] = []
    refused: list[NoNode] = []
    spend: Spend = Spend()

    def among(self, pods: Container[str]) -> "Autoscaled":
        """Only what concerns these pods."""

        def own(keys: list[str]) -> list[str]:
            return [key for key in keys if key in pods]

        launches = [each for each in self.launches if own(each.pods)]
        return replace(
            self,
            launches=launches,
            price=self.price if launches == self.launches else total_price(launches),
            incoming=[each for each in self.incoming if own(each.pods)],
            waits=[replace(each, pods=own(each.pods)) for each in self.waits if own(each.pods)],
            refused=[replace(each, pods=own(each.pods)) for each in self.refused if own(each.pods)],
        )


def autoscaled(
    simulation: Simulation, unchanged: Callable[[], Simulation] | None
) -> Autoscaled | None:
    """None without an autoscaler. `unchanged` is as for `harmed_pods`."""
    sandbox = simulation.sandbox
    if not has_autoscaler(simulation.state):
        return None
    launched, others, baseline = launches_in(sandbox), set[str](), list[LaunchedNode]()
    came = nodes_that_came(sandbox)
    if unchanged and came and sandbox.before.waiting:
        others, baseline = set(unchanged().placements), launches_in(unchanged().sandbox)
        # Nodes also come for pods that stay Pending, such as those of another scheduler.
        others |= {key for node in baseline for key in node.pods} - simulation.placements.keys()

    def is_own(key: str) -> bool:
        """A rollout that was under way makes pods that were not Pending, and are no change."""
        resumed = simulation.origin(key).why == "pending" and key not in sandbox.before.waiting
        return not (unchanged and (key in others or resumed))

    own, anyway, price = _attributed(launched, baseline, is_own, sandbox.pools_changed)
    waiting = [
        key
        for key, node in simulation.placements.items()
        if (node in came or _was_given_a_node(simulation.fates.get(key))) and is_own(key)
        if not (simulation.pod(key).is_daemon or is_placeholder(simulation.pod(key)))
    ]
    used = {simulation.placements[key] for key in waiting}
    incoming = {
        each.name: IncomingNode.of(each, sandbox)
        for plan in sandbox.scale_ups
        for each in plan.incoming
        if each.new.node.name in used
    }
    waits, refused = _waits(simulation, waiting), no_nodes(simulation, simulation.unschedulable)
    spend = Spend(int(bool(waits)), len(own), price)
    return Autoscaled(
        sandbox.autoscales, own, price, anyway, list(incoming.values()), waits, refused, spend
    )


def launches_in(sandbox: Sandbox) -> list[LaunchedNode]:
    return [LaunchedNode.of(each, sandbox) for plan in sandbox.scale_ups for each in plan.launches]


def over_orders(shown: Autoscaled, every: Sequence[Spend]) -> Autoscaled:
    prices = [each.highest_price for each in every]
    highest = None if None in prices else max(price or 0 for price in prices)
    most = max(each.most_nodes for each in every)
    return replace(shown, spend=Spend(sum(each.orders for each in every), most, highest))


def no_nodes(simulation: Simulation, keys: Iterable[str]) -> list[NoNode]:
    """For those of these pods without a node that the autoscalers have judged. The most first."""
    groups: dict[tuple[str, tuple[PoolReason, ...]], list[str]] = {}
    for key in keys:
        if (fate := simulation.fates.get(key)) and key not in simulation.undecided:
            ranked = dict.fromkeys([*of_usable_pools(fate.obstacles), *fate.obstacles])
            reasons = tuple(map(PoolReason.of, ranked))
            groups.setdefault((_why_none(fate), reasons), []).append(key)
    found = [
        NoNode(pods, why + _still_counted(reasons, simulation.sandbox), list(reasons))
        for (why, reasons), pods in groups.items()
    ]
    return sorted(found, key=lambda each: -len(each.pods))


def _why_none(fate: Fate) -> str:
    if fate.incoming and fate.incoming.stuck:
        return f"the node {fate.incoming.name} is stuck, as {fate.incoming.stuck}"
    if meant := fate.launch or fate.incoming:
        return f"the pool {meant.pool} adds a node, but the scheduler rejects it too"
    if fate.expected_on:
        return f"it sees room on {fate.expected_on}, which the scheduler rejects"
    usable = of_usable_pools(fate.obstacles) or fate.obstacles
    # That it needs a lost zone is also why the groups of the other zones are no use.
    if any(each.kind == "capacity" for each in usable):
        usable = [each for each in usable if each.kind not in ("topology", "volume")]
    return refusal_clause(usable)


def _still_counted(reasons: Sequence[PoolReason], sandbox: Sandbox) -> str:
    """Only for pools that would launch a node if it were not for their limits."""
    full = {each.pool for each in reasons} - {each.pool for each in reasons if each.kind != "limit"}
    if not full:
        return ""
    counted = {node.name for pool in full for node in nodes_of(sandbox.state, pool)}
    for group in node_groups(sandbox.state, sandbox.before):
        counted.update(group.nodes if group.name in full else ())
    names = sorted(counted & sandbox.closed_nodes)
    verb = "counts until it is" if len(names) == 1 else "count until they are"
    return f"; {listed(names, 2)} {verb} deleted" if names else ""


def _was_given_a_node(fate: Fate | None) -> bool:
    return bool(fate and (fate.launch or (fate.incoming and not fate.incoming.stuck)))


def _attributed(
    launched: list[LaunchedNode],
    baseline: list[LaunchedNode],
    is_own: Callable[[str], bool],
    asked_for: bool,
) -> tuple[list[LaunchedNode], list[LaunchedNode], float | None]:
    """The change's nodes, the others, and the change's price.

    A node that serves both is not the change's if one of its kind would have come anyway.
    """

    def kind(node: LaunchedNode) -> tuple[str, ...]:
        return node.pool, node.instance_type, node.capacity_type

    served = {key for node in launched for key in node.pods}
    baseline = [node for node in baseline if served.intersection(node.pods)]
    asked_for |= any(map(is_own, served))
    due, own, anyway, shared = Counter(map(kind, baseline)), [], [], False
    for node in sorted(launched, key=lambda node: any(map(is_own, node.pods))):
        for_it = any(map(is_own, node.pods)) if node.pods else asked_for
        for_others = not all(map(is_own, node.pods))
        if not for_it or (for_others and due[kind(node)] > 0):
            anyway.append(node)
            due[kind(node)] -= 1
        else:
            own.append(node)
            shared |= for_others
    price, whole, without = map(total_price, (own, launched, baseline))
    if shared and price is not None and whole is not None and without is not None:
        price = min(price, max(round(whole - without, 6), 0))
    return own, anyway, price


def _waits(simulation: Simulation, keys: list[str]) -> list[Wait]:
    pods: dict[WorkloadKey, list[str]] = {}
    for key in keys:
        pods.setdefault(workload_key(simulation.pod(key)), []).append(key)
    found = _each_wait(simulation.sandbox, pods)
    return sorted(found, key=lambda each: (not each.down, bool(each.left), -len(each.pods)))


def _each_wait(sandbox: Sandbox, pods: dict[WorkloadKey, list[str]]) -> Iterator[Wait]:
    for workload, keys in pods.items():
        had = running_pods(sandbox.before, workload)
        if isinstance(controller := sandbox.controllers.running.get(workload), WorkloadController):
            had = min(had, controller.wanted)
        left = sandbox.fewest_running.get(workload, had)
        yield Wait(str(workload), keys, max(had - left, 0), left)
