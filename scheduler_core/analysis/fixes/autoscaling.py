"""What a cluster's autoscalers mean for a Pending pod's fixes."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from scheduler_core.analysis.autoscale import Forecast
from scheduler_core.analysis.autoscaler_events import last_words
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.analysis.event_forecast import EventForecasts
from scheduler_core.analysis.fixes.describe import cost_of_proof, fix_of
from scheduler_core.analysis.fixes.edit import Edit, Edits, in_order
from scheduler_core.analysis.fixes.launch_search import LIMITS, LaunchSearch
from scheduler_core.analysis.fixes.launch_trials import LaunchTrial, LaunchTrials
from scheduler_core.analysis.fixes.replicas import ReplicasCheck, ReplicasProof
from scheduler_core.analysis.fixes.result import Fix
from scheduler_core.analysis.fixes.rollout_search import title_of
from scheduler_core.analysis.fixes.safety import SafetyCheck
from scheduler_core.analysis.fixes.trials import FixTrials
from scheduler_core.analysis.fixes.typos import Typo
from scheduler_core.controllers.autoscalers.cluster_autoscaler.groups import groups_by_node
from scheduler_core.model.instance_types import SPOT
from scheduler_core.model.karpenter import NODE_POOL, NodePool
from scheduler_core.model.node import ARCHITECTURE, Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import counted, listed
from scheduler_core.simulate.launches import nodes_phrase, total_price

_NEW_NODE_COST, _LIMIT_TOO_COST = 2, 0.5
_MAX_UNPROVEN = 2
_MAX_POOLS_TRIED = 4


class Autoscaling:
    """With no autoscaler in the input, it changes nothing."""

    def __init__(self, pod: Pod, context: AnalysisContext, forecast: Forecast | None) -> None:
        self._pod, self._context, self._forecast = pod, context, forecast
        state = context.state
        self._words, self._groups = last_words(state, pod), groups_by_node(state)
        own = (
            next((each for each in forecast.pods if each.pod == pod.key), None)
            if forecast
            else None
        )
        self.answer = own or EventForecasts(state, context.now).of(pod)
        self.notes: list[str] = []
        self.exhaustive = True

    @property
    def has_suitable_pool(self) -> bool:
        """Whether nodes could be launched that have the pod's labels and size."""
        if self.answer is None:
            return False
        reasons = self.answer.pools
        limited = {r.pool for r in reasons} - {r.pool for r in reasons if r.kind != "limit"}
        return self.answer.is_coming or bool(limited)

    def addable(self, pools: list[list[Edit]], trials: FixTrials, first: Edits) -> list[list[Edit]]:
        """The new nodes that are for people to add. An autoscaler would remove any other again."""
        nodes = self._context.state.objects.of(Node)
        withheld = [
            edit
            for zones in pools
            for edit in zones
            if edit.new_node and self._is_managed(nodes[edit.new_node.like])
        ]
        if limits := [said for said in self._words if said.limit and self._by_events]:
            helpful = (e.new_node for e in withheld[:_MAX_POOLS_TRIED] if trials.fits(first | {e}))
            new = next(helpful, None)
            blamed = listed(f"{said.autoscaler} says that {said.limit}" for said in limits)
            lead = f"One more node like {new.like} would take the pod, but " if new else ""
            self.notes.append(
                f"{lead}{blamed}. Raise that, and do not add a node by hand. To learn by how much, "
                "add the NodePools or cluster-autoscaler's status to the input."
            )
        return [kept for zones in pools if (kept := [e for e in zones if e not in withheld])]

    def fixes(
        self,
        trials: FixTrials,
        typos: list[Typo],
        first: Edits,
        checks: tuple[ReplicasCheck, SafetyCheck],
        flags: Sequence[str],
    ) -> list[tuple[float, Fix]]:
        """Those after which a pool launches a node. Each has its cost, and the mildest is first."""
        answer, context, (replicas, safety) = self.answer, self._context, checks
        if answer and answer.brief and answer.outcome in ("stuck", "not judged"):
            self.notes.append(answer.why)
        if self._forecast is None or trials.source.pinned:
            return []
        launches = LaunchTrials(trials, context, self._forecast)
        search = LaunchSearch(launches, trials.source, context.state, typos)
        found = []
        for edits in (each for each in search.run(first) if not safety.rejects(each)):
            of_pod = any(edit.spec for edit in edits)
            proof = replicas.prove(edits) if of_pod else ReplicasProof(edits, None, [])
            if proof and (trial := launches.of(proof.edits)) and trial.has_place:
                fix = fix_of(proof, trials, safety, [], flags)
                effects = [*self._effects(trial, launches, proof), *fix.side_effects]
                node = trial.answer.node
                fix = replace(
                    fix,
                    title=_naming_once(fix.title),
                    node=node,
                    adds_node=bool(trial.nodes),
                    side_effects=effects,
                    launches=trial.nodes,
                )
                found.append((_cost(proof, trial), fix))
        if launches.left_out and not found and self.has_suitable_pool:
            self.notes.append(
                "Too many Pending pods compete for the pools to try them all, so raising a limit "
                "may help although that was not proven."
            )
        of_pools = [pair for pair in search.unproven.items() if all(e.cluster for e in pair[0])]
        for edits, why in (
            of_pools[:_MAX_UNPROVEN] if answer and answer.outcome == "refused" else ()
        ):
            change = _naming_once(title_of([*dict.fromkeys(map(_without_amount, in_order(edits)))]))
            self.notes.append(f"This could not be proven: {change[0].lower()}{change[1:]}. {why}")
        self.exhaustive = search.exhaustive
        return sorted(found, key=lambda pair: (not pair[1].corrects_slip, pair[0]))

    @property
    def _by_events(self) -> bool:
        answer = self.answer
        return bool(answer and answer.basis == "events" and not (answer.pools or answer.disagrees))

    def _is_managed(self, node: Node) -> bool:
        if self._by_events and any(s.limit and s.autoscaler != "Karpenter" for s in self._words):
            return True  # Its event does not say which group is at its maximum.
        name = node.metadata.labels.get(NODE_POOL, "")
        if pool := self._context.state.objects.get(NodePool, name):
            return pool.spec.replicas is None
        spoke = any(said.autoscaler == "Karpenter" for said in self._words)
        return bool(name and spoke) or node.name in self._groups

    def _effects(
        self, trial: LaunchTrial, trials: LaunchTrials, proof: ReplicasProof
    ) -> Iterator[str]:
        pods, nodes = len(trials.replicas), self._context.state.nodes
        whom = "the pod" if pods == 1 else f"the workload's {pods:,} Pending pods"
        if trial.served < pods:
            whom = f"{trial.served:,} of {whom}"
        if not trial.nodes:
            yield "That node is still on its way."
        elif proof.rollout is None:
            sharing = {key for each in trial.launches for key in each.pods} - set(trials.replicas)
            shared = f", shared with {counted(len(sharing), 'other Pending pod')}" * bool(sharing)
            yield f"For {whom}, that takes {nodes_phrase(trial.nodes)}{shared}."
        if trial.answer.doubt:
            yield f"The pool launches the node, but {trial.answer.doubt}."
        if trials.crowded and any(edit.kind in LIMITS for edit in proof.edits):
            yield "It leaves room for all the pods that wait for the pool. Less may do for these."
        if trials.left_out:
            others = counted(trials.left_out, "more Pending pod")
            yield f"The trial left out {others}, so it may take more."
        if any(edit.spec for edit in proof.edits) and any(
            n.capacity_type == SPOT for n in trial.nodes
        ):
            yield "The new node is a spot node, which the cloud can take back at short notice."
        known = nodes.labels.topology(ARCHITECTURE).domains
        kinds = {each.new.node.metadata.labels.get(ARCHITECTURE, "") for each in trial.launches}
        chosen = ARCHITECTURE in self._pod.spec.node_selector
        if known and not chosen and (new := sorted(kinds - {"", *known})):
            yield f"The new node is {listed(new)}, unlike any other. The image must suit it."


def _naming_once(title: str) -> str:
    """A fix changes only one pool, which the last of those changes names."""
    return re.sub(r" in the NodePool [^ ,]+(?=.* in the NodePool )", "", title)


def _without_amount(edit: Edit) -> str:
    """A limit was tried at its highest level, which says nothing about what it takes."""
    if edit.kind == "limit":
        return f"Raise the limits in the NodePool {edit.target.partition('/')[0]}"
    return edit.title.partition(" from ")[0] if edit.kind == "maximum" else edit.title


def _cost(proof: ReplicasProof, trial: LaunchTrial) -> float:
    """A pool's limits count as one small change. Of equals, the cheaper nodes lead."""
    limits = in_order(frozenset(edit for edit in proof.edits if edit.kind in LIMITS))
    rest = proof.edits.difference(limits) or frozenset(limits[:1])
    more = _NEW_NODE_COST + _LIMIT_TOO_COST * (rest != proof.edits and rest != {*limits[:1]})
    price = total_price(trial.nodes) or 0
    return cost_of_proof(proof._replace(edits=rest)) + more + price / (1 + price) / 10
