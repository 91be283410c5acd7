"""Whether a node will come for one Pending pod, by a simulation of its autoscaler."""

from collections.abc import Hashable, Sequence
from datetime import datetime
from typing import Literal

from msgspec.structs import replace

from scheduler_core.controllers.autoscalers import has_autoscaler
from scheduler_core.controllers.autoscalers.cluster_autoscaler.events import BY_EVENT
from scheduler_core.controllers.autoscalers.common.liveness import NOT_RUNNING
from scheduler_core.controllers.autoscalers.common.plan import Incoming, Launch, Obstacle
from scheduler_core.framework.decision import CANNOT_JUDGE
from scheduler_core.model.karpenter import NODE_POOL
from scheduler_core.model.text import as_sentence, listed, money, span_text
from scheduler_core.simulate.autoscaling import MAY_NEVER_START, pool_reference
from scheduler_core.simulate.launches import (
    Fate,
    PoolReason,
    full_clause,
    refusal_clause,
    unknown_clause,
)
from scheduler_core.simulate.measures import ResultStruct
from scheduler_core.simulate.simulation import Simulation

Outcome = Literal[
    "fits", "incoming", "stuck", "launch", "refused", "stranded", "ignored", "not judged"
]

_NO_POOL = "No pool will launch a node."


class PodForecast(ResultStruct, frozen=True):
    pod: str
    outcome: Outcome
    """`fits` needs no new node. `stranded` has no place, although no pool has refused it.
    `ignored` is gated, or a DaemonSet's."""
    why: str
    """A few sentences."""
    node: str = ""
    """The launch or the incoming node that is meant for it, or the node that it fits on."""
    pools: list[PoolReason] = []
    """Why each launches no node. Those that come nearest to it are first."""
    brief: str = ""
    """For a list. Empty if an autoscaler has no part in the answer."""
    pool: str = ""
    instance_type: str = ""
    since: datetime | None = None
    """When the node was asked for."""
    basis: Literal["simulation", "events"] = "simulation"
    disagrees: bool = False
    """Whether the autoscaler has lately said otherwise than the simulation."""
    doubt: str = ""
    """Why the node that is launched may never start, as a clause."""

    @property
    def is_coming(self) -> bool:
        return self.outcome in ("incoming", "launch")

    @property
    def has_place(self) -> bool:
        return self.is_coming or self.outcome == "fits"

    @property
    def tone(self) -> Literal["good", "warn", "bad"]:
        if self.doubt or self.outcome == "not judged":
            return "warn"
        return "good" if self.has_place else "bad"

    @property
    def sentence(self) -> str:
        """`why` with only the nearest pool's reason, where the others are shown further on."""
        return f"{self.brief}." if self.why.startswith(_NO_POOL) else self.why

    @property
    def heading(self) -> str:
        """`why` with no pool's reason, to stand over a list of them."""
        if self.outcome == "not judged" and self.basis == "simulation" and self.pools:
            return "kscheduler cannot tell whether a node will come."
        return _NO_POOL if self.why.startswith(_NO_POOL) else self.why


class PodForecasts:
    """Reads each pod's answer from a simulation."""

    def __init__(self, simulation: Simulation, now: datetime) -> None:
        self._simulation, self._now, self._state = simulation, now, simulation.sandbox.before
        self.fates = simulation.fates
        self._causes: dict[Hashable, str] = {}
        self._refusals: dict[tuple[Obstacle, ...], PodForecast] = {}

    def all(self) -> list[PodForecast]:
        simulation, waiting = self._simulation, self._state.waiting
        keys = dict.fromkeys([*waiting, *self.fates, *simulation.unschedulable])
        return [
            self.of(key)
            for key in keys
            if not simulation.pod(key).is_daemon
            or (key in waiting and key in simulation.unschedulable)
        ]

    def of(self, key: str) -> PodForecast:
        simulation, fate = self._simulation, self.fates.get(key, Fate())
        message, pod = simulation.unschedulable.get(key), simulation.pod(key)
        placed = message is None or not simulation.sandbox.engine.has_profile(pod)
        # A pod whose own node is stuck may still find room on one that comes for others.
        if fate.incoming and (message is not None if fate.incoming.stuck else placed):
            return of_incoming(key, fate.incoming, self._now)
        if fate.launch and placed:
            return self._of_launch(key, fate.launch)
        if message is None:
            return self._of_placed(key, fate)
        if pod.spec.scheduling_gates:
            gates = listed(gate.name for gate in pod.spec.scheduling_gates)
            return PodForecast(
                key, "ignored", f"No autoscaler sees it while it has the gate {gates}."
            )
        if pod.is_daemon:
            return PodForecast(key, "ignored", "A DaemonSet's pod can go only to its own node.")
        if fate.obstacles:
            if (obstacles := tuple(fate.obstacles)) not in self._refusals:
                self._refusals[obstacles] = _of_refusal(key, fate)
            return replace(self._refusals[obstacles], pod=key)
        if message.startswith(CANNOT_JUDGE):
            doubt = message.removeprefix(CANNOT_JUDGE)
            return PodForecast(key, "not judged", f"kscheduler cannot judge the pod: {doubt}.")
        return self._of_stranded(key, fate)

    def _of_launch(self, key: str, launch: Launch) -> PodForecast:
        kind = f"{launch.capacity_type} {launch.instance_type}".strip()
        place = f" in {launch.zone}" * bool(launch.zone)
        price = "" if launch.price is None else f", at a price of {money(launch.price)}"
        brief, joint = (
            f"The pool {launch.pool} will launch a node",
            ", such as" if launch.estimated else ":",
        )
        why = f"{brief}{joint * bool(kind)} {kind}".rstrip() + f"{place}{price}."
        brief += f"{joint} {launch.instance_type}" * bool(launch.instance_type)
        found = PodForecast(
            key, "launch", why, launch.name, [], brief, launch.pool, launch.instance_type
        )
        if doubt := self._simulation.sandbox.doubts.get(pool_reference(launch)):
            if NOT_RUNNING in doubt:
                stopped = doubt.removeprefix(f"{MAY_NEVER_START}: ")
                brief = f"The pool {launch.pool} would launch a node, but {stopped}"
                return PodForecast(key, "not judged", f"{brief}.", brief=brief, pool=launch.pool)
            brief = f"The pool {launch.pool} will launch a node, which may never start"
            return replace(found, why=f"{why} But {doubt}.", brief=brief, doubt=doubt)
        return found

    def _of_placed(self, key: str, fate: Fate) -> PodForecast:
        node = self._simulation.placements.get(key)
        if node is None:
            return PodForecast(key, "fits", "It needs no node, as its controller replaces it.")
        if not any(fate):
            return PodForecast(key, "fits", f"It needs no new node: it fits on {node}.", node)
        new = node not in self._state.nodes.row
        brief = f"No node is launched for it, but it fits on {'a new node' if new else node}"
        why = f"{brief} once the other pods have theirs."
        return PodForecast(key, "fits", why, node, _reasons(fate), brief)

    def _of_stranded(self, key: str, fate: Fate) -> PodForecast:
        cause = self._simulation.cause(key, self._causes)
        if meant := fate.launch or fate.incoming:
            brief = f"The pool {meant.pool} adds a node, but the scheduler rejects that too"
            return PodForecast(key, "stranded", f"{brief}: {cause}.", brief=brief, pool=meant.pool)
        if fate.expected_on:
            brief = f"No node is launched, as the autoscaler expects it on {fate.expected_on}"
            why = f"{brief}. The scheduler disagrees: {cause}."
            return PodForecast(key, "stranded", why, brief=brief)
        state = self._state
        if not has_autoscaler(state) and state.nodes.labels.topology(NODE_POOL).domains:
            why = "Karpenter made some of the nodes, but the input lacks its NodePools."
            return PodForecast(key, "not judged", why)
        return PodForecast(key, "stranded", f"It has no place: {cause}.")


def of_incoming(key: str, node: Incoming, now: datetime) -> PodForecast:
    kind = " in ".join(filter(None, (node.instance_type, node.new.node.zone)))
    what = f"{node.name}{f' ({kind})' * bool(kind)} of the pool {node.pool}"
    what += f", asked for{ago(node.since, now)}" * bool(node.since)
    outcome: Outcome = "stuck" if node.stuck else "incoming"
    lead = "Its new node is stuck" if node.stuck else "A node is on its way"
    why = f"{lead}: {what}. {as_sentence(node.stuck or node.stage)}"
    if node.stuck and node.stage.startswith("its node has joined"):
        why += f" {as_sentence(node.stage)}"
    brief = f"{lead}: {node.name}"
    return PodForecast(
        key, outcome, why, node.name, [], brief, node.pool, node.instance_type, node.since
    )


def _of_refusal(key: str, fate: Fate) -> PodForecast:
    reasons = _reasons(fate)
    if fate.unknown:
        why = brief = as_sentence(unknown_clause(fate.unknown))
        if full := full_clause(fate.obstacles):
            why += f" {as_sentence(full)}"
        return PodForecast(key, "not judged", why, pools=reasons, brief=brief[:-1])
    why, nearest = f"{_NO_POOL} {refusal_clause(nearest_first(fate.obstacles))}.", reasons[0]
    pools = len({each.pool for each in reasons})
    brief = f"{_NO_POOL} {nearest.pool or nearest.autoscaler}: {nearest.why}"
    if pools > 1 and (label := _label_of_no_pool(fate.obstacles)):
        brief = f"{_NO_POOL} None offers {label}"
    elif pools > 1 and nearest.pool:
        brief = f"{_NO_POOL} The pool {nearest.pool} comes closest, but {nearest.why}"
    return PodForecast(key, "refused", why, pools=reasons, brief=brief)


def _label_of_no_pool(obstacles: Sequence[Obstacle]) -> str:
    """What the pod selects, if every pool rules that out."""
    lacking: dict[str, set[str]] = {}
    for each in obstacles:
        if each.kind == "requirement" and each.values:
            label = f"{each.key}={listed(each.values, 3, 'or')}"
            lacking.setdefault(label, set()).add(each.pool)
    pools = {each.pool for each in obstacles}
    return next((label for label, own in lacking.items() if own == pools), "")


def nearest_first(obstacles: Sequence[Obstacle]) -> list[Obstacle]:
    """By pool. First one that may do, then one with few obstacles that is meant for the pod."""
    pools: dict[tuple[str, str], list[Obstacle]] = {}
    for each in obstacles:
        pools.setdefault((each.autoscaler, each.pool), []).append(each)

    def distance(own: list[Obstacle]) -> tuple[object, ...]:
        kinds = [each.kind for each in own]
        return (
            kinds != ["unknown"],
            own[0].key == BY_EVENT,
            len(kinds),
            *(kind in kinds for kind in ("taint", "requirement")),
        )

    return [each for own in sorted(pools.values(), key=distance) for each in own]


def _reasons(fate: Fate) -> list[PoolReason]:
    return [
        replace(
            PoolReason.of(each),
            why=unknown_clause([each]).replace(f"the pool {each.pool}", "it", 1),
        )
        if each.kind == "unknown"
        else PoolReason.of(each)
        for each in nearest_first(fate.obstacles)
    ]


def ago(time: datetime | None, now: datetime) -> str:
    """With a space before it."""
    if time is None:
        return ""
    seconds = int((now - time).total_seconds())
    return (
        " just now"
        if seconds < 1
        else f" {span_text(seconds if seconds < 120 else seconds // 60 * 60)} ago"
    )
