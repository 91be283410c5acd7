"""The search for nodes that can be drained together, and the proof that they can."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from itertools import islice
from typing import Literal, NamedTuple

from scheduler_core.analysis.capacity.obstructions import (
    Obstruction,
    obstructions_by_node,
    seems_pinned,
)
from scheduler_core.analysis.capacity.precedents import Precedents
from scheduler_core.analysis.capacity.proof_limits import ProofLimits
from scheduler_core.analysis.capacity.sums import Headroom, shortage
from scheduler_core.analysis.capacity.trials import Trials
from scheduler_core.analysis.capacity.zone_losses import Weakness, ZoneLosses
from scheduler_core.controllers.autoscalers.common.holds import Floor
from scheduler_core.model.node import Node
from scheduler_core.model.pod_spec import has_hard_pod_rules
from scheduler_core.model.policy import PodDisruptionBudget
from scheduler_core.model.text import counted
from scheduler_core.model.workloads import reference_of
from scheduler_core.simulate.scenario import Step
from scheduler_core.simulate.simulation import Simulation
from scheduler_core.state import ClusterState, Put

MIN_PODS_FOR_SUMS = 500
"""With fewer, a drain of each node is cheap, names the very pods that fail, and may free more."""

_MAX_TURNS = 3
_DRAFT_ORDERS = 10
_UNPROVEN = (
    "unproven",
    "it could go after the others, but the search ended before trying all at once",
)
_TOO_FEW = "unproven", "it may be able to go, but too few others may for another trial of them all"

Worth = Callable[[list[str]], float]
Depth = Literal["reasons", "names", "draft"]
"""With `names`, a kept node gets whichever reason is found first. A `draft` is for a caller with a
proof of its own. It is tried in one order of events, or a few if pods have rules about pods."""
Rehearse = Callable[[list[str]], Simulation | None]
"""That caller's drain of some nodes, or None if it fails. On a large cluster it stands in for the
drain of the first guess."""


class _Failure(NamedTuple):
    """Why a set of nodes cannot go together."""

    troubles: dict[str, Obstruction]
    """By node, the most suspect first."""
    pods: int
    """How many it leaves without a node."""
    by_chance: bool = False


class SpareSearch:
    def __init__(
        self, trials: Trials, zones: ZoneLosses, floors: Mapping[str, Floor], depth: Depth
    ) -> None:
        """`floors` has one for each node of a pool with a minimum."""
        self._trials, self._zones, self._floors = trials, zones, floors
        self._nodes = trials.state.objects.of(Node)
        self._by_sums = len(trials.state.pods) >= MIN_PODS_FOR_SUMS
        self._explains, self._draft = depth == "reasons", depth == "draft" and self._by_sums
        self._seems_pinned = cache(partial(seems_pinned, trials))
        self._precedents = Precedents(trials.settled, at_once=self._draft)
        self._limits = ProofLimits(trials.state, zones=bool(zones.zones), draft=self._draft)
        self._failures: dict[frozenset[str], _Failure] = {}
        self._left = 1.0
        self.spare: list[str] = []
        self.kept: dict[str, Obstruction] = {}
        self.only_for_a_zone = False
        """Whether some node could be drained, and stays only for the loss of a zone."""
        self.proof: Simulation | None = None
        """One drain of all the spare nodes, on the cluster as it was given."""
        self.orders = 0
        """In how many orders of events `proof` worked. 0 while others are yet to be tried."""

    def run(
        self, rankings: Sequence[list[str]], worth: Worth, rehearse: Rehearse | None = None
    ) -> None:
        """Goes on with the ranking of the candidates that frees the most `worth`.

        A node that is put back adds room, so nodes that were rejected are tried again.
        """
        if self._by_sums and rankings[0]:
            guess, close = self._guess(rankings, worth)
            enough = close and self._limits.large and not self._explains
            if enough and guess and rehearse and self._holds(rehearse(guess), guess):
                self.spare = guess
                return
            # Any that it puts back get their own turn.
            put_back = self._together(guess, guessed=True)
            if self.spare:
                self._trials.so_far(f"A first drain of {self._share(self.spare)} has worked.")
            if enough and len(put_back) <= self._limits.first_put_back:
                self._confirm()
                return
            spare = set(self.spare)
            rankings = [[name for name in each if name not in spare] for each in rankings]
        for turn in range(_MAX_TURNS):
            tries = []
            for each in rankings:
                self._precedents.forget()
                tries.append((each, *self._one_by_one(each, 1 / 4)))
            candidates, drainable, rejected = max(tries, key=lambda each: worth(each[1]))
            put_back = self._together(drainable)
            self.kept |= rejected | put_back
            # If even the screened nodes were too many for a zone's loss, the others are too.
            for_zones = any(reason == "zone" for reason, _ in put_back.values())
            settled = ("zone", "unproven") if for_zones else ()
            again = [n for n in candidates if n in rejected and rejected[n][0] not in settled]
            spent = self._limits.is_spent(len(self._failures))
            if spent or not (put_back and again) or turn == _MAX_TURNS - 1:
                put_back |= (late := self._confirm())
                self.kept |= late
            rankings = [again if put_back else []]
            if spent or not rankings[0]:
                break
        self._precedents.forget()
        for name in rankings[0] if self._explains else ():
            if name not in (found := self._one_by_one([name], 0)[1]):
                self._precedents.add(self._nodes[name], _UNPROVEN)
            self.kept[name] = found.get(name, _UNPROVEN)
        for name in self.spare:
            self.kept.pop(name, None)

    @property
    def may_go(self) -> int:
        """How many kept nodes passed a trial of their own, but none with the spare nodes."""
        return sum(each in (_UNPROVEN, _TOO_FEW) for each in self.kept.values())

    def _guess(self, rankings: Sequence[list[str]], worth: Worth) -> tuple[list[str], bool]:
        """The nodes that sums suggest, and whether few others can be spare."""
        trials, zones = self._trials, self._zones.zones
        headroom = Headroom(trials.settled, trials.engine, zones, cautious=self._limits.large)

        def likely(ranking: list[str]) -> list[str]:
            found, taken = list[str](), Counter[str]()

            def is_free(name: str) -> bool:
                return not (self._at_minimum(name, taken) or self._seems_pinned(name))

            for name in headroom.likely_spare(ranking, is_free):
                found.append(name)
                taken.update(self._pools([name]))
            return found

        return max(map(likely, rankings), key=worth), headroom.is_close

    def _holds(self, drain: Simulation | None, names: list[str]) -> bool:
        if drain is None:
            return False
        return not isinstance(self._zones.verify(drain, names, self._advance), Weakness)

    def _confirm(self) -> dict[str, Obstruction]:
        """Tries the head start in other orders of events, unless a larger set has passed them."""
        if self.orders or self.proof is None:
            return {}
        names = self.spare
        if (failure := self._in_other_orders(self.proof, names)) is None:
            return {}
        self._failures[frozenset(names)] = failure
        self.spare, self.proof = [], None
        self._zones.accept(None)
        return self._together(names)

    def _one_by_one(
        self, candidates: list[str], share: float
    ) -> tuple[list[str], dict[str, Obstruction]]:
        """Drains each node on the result of the last, so that the work is linear in the pods."""
        state = self.proof.state if self.proof else self._trials.settled
        drainable, rejected = list[str](), dict[str, Obstruction]()
        taken = Counter(self._pools(self.spare))
        self._zones.start_over()
        for name in candidates:
            self._advance(share / len(candidates))
            if self._at_minimum(name, taken):
                rejected[name] = "minimum", self._floors[name].why
                continue
            if isinstance(after := self._judge(state, name, drainable), tuple):
                rejected[name] = after
            else:
                drainable.append(name)
                taken.update(self._pools([name]))
                state = after
        return drainable, rejected

    def _advance(self, share: float = 1 / 8) -> None:
        """How many proofs it will take is not known, so each step gets a share of what is left."""
        self._left *= 1 - share
        self._trials.report(int(1000 * (1 - self._left)), 1000)

    def _pools(self, names: Iterable[str]) -> list[str]:
        return [self._floors[name].pool for name in names if name in self._floors]

    def _at_minimum(self, name: str, taken: Counter[str]) -> bool:
        floor = self._floors.get(name)
        return floor is not None and taken[floor.pool] >= floor.nodes

    def _judge(
        self, state: ClusterState, name: str, others: list[str]
    ) -> ClusterState | Obstruction:
        """The cluster without the node's pods, or why the node stays."""
        node, zones = self._nodes[name], self._zones
        # A drain comes first where it may find a more lasting reason than the lack of room.
        quick = self._by_sums and not self._seems_pinned(name)
        if quick and (pods := shortage(state, self._trials.engine, name)):
            return "no room", f"no place for {pods}"
        # The verdict blames the zones only once a drain has shown that a node could go otherwise.
        zones_first = quick and (self.only_for_a_zone or not self._explains)
        if zones_first and (why := zones.shortage(node)):
            return "zone", why
        if quick and (precedent := self._precedents.against(node)):
            return precedent
        if zones_first:
            why = zones.screen(node)
            found = ("zone", why) if why else self._drain(state, name, others)
        elif not isinstance(found := self._drain(state, name, others), tuple) and (
            why := (self._by_sums and zones.shortage(node)) or zones.screen(node)
        ):
            found, self.only_for_a_zone = ("zone", why), True
        if isinstance(found, tuple):
            self._precedents.add(node, found)
        else:
            zones.let_go()
        return found

    def _drain(
        self, state: ClusterState, name: str, others: Iterable[str]
    ) -> ClusterState | Obstruction:
        simulation = self._trials.take_away(state, Step(drain=name), [name])
        simulation.sandbox.closed_nodes.update(self.spare, others)
        if troubles := obstructions_by_node(self._trials, simulation):
            return next(iter(troubles.values()))
        # Restore the PDBs' status, or every later drain would recount each PDB that this one
        # touched.
        given = self._trials.state.objects.of(PodDisruptionBudget)
        journals = [simulation.journal]
        if self.proof and state is self.proof.state:
            journals.append(self.proof.journal)
        for key in {c.key: c for each in journals for c in each if c.kind is PodDisruptionBudget}:
            simulation.state.apply(Put(given[key]))
        return simulation.state

    def _together(self, drainable: list[str], *, guessed: bool = False) -> dict[str, Obstruction]:
        """One drain of them all places pods in another order, and can fail where many did not.

        Nodes are put back until it works, twice as many each time. Returns those.
        """
        left, put_back = dict.fromkeys(drainable), dict[str, Obstruction]()
        most = self._limits.first_put_back
        while left:
            if not (guessed or self._limits.is_worth_it(self.spare, left, len(self._failures))):
                self.kept |= dict.fromkeys(left, _TOO_FEW)
                break
            if not (failure := self._prove([*self.spare, *left], guessed=guessed)):
                break
            blamed = {node: trouble for node, trouble in failure.troubles.items() if node in left}
            for node in reversed(left) if guessed or not blamed else ():
                blamed.setdefault(node, next(iter(failure.troubles.values())))
            staying = len(self._nodes) - len(self.spare) - len(left)
            if guessed:
                # Sums can be far off, and the pods without a node tell how far.
                most = max(most, -(-failure.pods * staying // len(self._trials.state.pods)))
            lead = "with the others drained at once, " * (len(self.spare) + len(left) > 1)
            lead += "in some orders of events, " * failure.by_chance
            for node, (reason, why) in islice(blamed.items(), most):
                del left[node]
                put_back[node] = reason, lead + why
                self.only_for_a_zone |= reason == "zone"
            most *= 2
        return put_back

    def _prove(self, names: list[str], *, guessed: bool) -> _Failure | None:
        """If they can go together, they are the spare nodes from now on.

        The zones come before the other orders of events, as they need more room. A guess waits
        with those orders until it is known that no node joins it.
        """
        trials, key = self._trials, frozenset(names)
        if key in self._failures:
            return self._failures[key]
        first = trials.run(trials.before_drain, _drain_of(names), preempting=True)
        self._advance()
        if troubles := obstructions_by_node(trials, first):
            self._failures[key] = _Failure(troubles, len(trials.newly_stuck(first)))
        elif isinstance(losses := self._zones.verify(first, names, self._advance), Weakness):
            self._failures[key] = _Failure(self._to_blame(losses, names), losses.more)
        elif not guessed and (failure := self._in_other_orders(first, names)):
            self._failures[key] = failure
        else:
            self.spare, self.proof = names, first
            self._zones.accept(losses)
        return self._failures.get(key)

    def _in_other_orders(self, first: Simulation, names: list[str]) -> _Failure | None:
        trials, orders, steps = self._trials, 1, _drain_of(names)
        simulations = trials.in_enough_orders(first, trials.before_drain, steps, preempting=True)
        ruled = any(has_hard_pod_rules(pod.spec) for pod in first.sandbox.created.values())
        most = (_DRAFT_ORDERS if ruled else 1) if self._draft else None
        for simulation in islice(simulations, 1, most):
            orders += 1
            self._advance(1 / 8 / orders)
            if troubles := obstructions_by_node(trials, simulation):
                return _Failure(troubles, len(trials.newly_stuck(simulation)), by_chance=True)
        self.orders = orders
        trials.so_far(f"At least {self._share(names)} could be emptied.")
        return None

    def _share(self, names: list[str]) -> str:
        return f"{len(names):,} of {counted(len(self._nodes), 'node')}"

    def _to_blame(self, weakness: Weakness, names: Iterable[str]) -> dict[str, Obstruction]:
        """Nodes outside the zone, first those that have the stranded workload's pods."""
        workload = f"{weakness.pods.namespace}/{weakness.pods.workload}"

        def suspicion(name: str) -> tuple[bool, bool]:
            pods = (info.pod for info in self._trials.state.pods.on_node(name))
            return self._nodes[name].zone != weakness.zone, workload in map(reference_of, pods)

        return dict.fromkeys(sorted(names, key=suspicion)[::-1], ("zone", weakness.why))


def _drain_of(names: Iterable[str]) -> list[Step]:
    return [Step(drain=tuple(sorted(names)))]
