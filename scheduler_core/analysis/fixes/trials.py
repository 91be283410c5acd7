"""Runs the engine on an edited pod in an edited cluster."""

from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.analysis.fixes.edit import Edits, in_order
from scheduler_core.analysis.fixes.source import PodSource
from scheduler_core.controllers.api_server import admission_of
from scheduler_core.controllers.claims import claims_from_templates
from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.decision import Decision
from scheduler_core.framework.fit_error import unresolvable_nodes
from scheduler_core.model.devices import ResourceClaim
from scheduler_core.model.errors import InputError
from scheduler_core.model.pod import Pod
from scheduler_core.model.requests import pod_requests
from scheduler_core.model.selectors import LabelSelector
from scheduler_core.model.storage import PersistentVolumeClaim
from scheduler_core.model.workloads import POD_TEMPLATE_HASH, REVISION_HASH, ReplicaSet, workload_of
from scheduler_core.plugins.common.pvcs import is_owned_by
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.state import ClusterState
from scheduler_core.state.extended_resources import backed_requests, extended_claims_of
from scheduler_core.state.objects import pvcs_of

REVISION_LABELS = POD_TEMPLATE_HASH, REVISION_HASH
_NEW_REVISION = "fixed"

# Work is counted, not timed, so that answers repeat. A unit is under a microsecond.
_RUN, _NODE_FILTERED, _NODE_SEARCHED, _POD_PREEMPTED, _NODE_REBUILT = 1500, 1, 30, 3, 30
MAX_WORK = 6_000_000


class Trial(NamedTuple):
    state: ClusterState
    pod: Pod
    decision: Decision
    """With every blocker, but with no attempt at preemption."""

    @property
    def fits(self) -> bool:
        return self.decision.node is not None


class FixTrials:
    """Cached trials of sets of edits, since the search reaches the same set by several paths."""

    def __init__(self, source: PodSource, context: AnalysisContext) -> None:
        self.source, self._context = source, context
        self._state, self._engine = context.state, context.engine
        self._now, self._seed = context.now, context.seed
        self._clusters: dict[Edits, ClusterState] = {}
        self._states: dict[object, tuple[ClusterState, Pod]] = {}
        self._trials: dict[Edits, Trial | None] = {}
        self._preempts: dict[Edits, bool] = {}
        self._proofs: dict[Edits, Decision] = {}
        self.runs = 0
        self.work = 0

    def of(self, edits: Edits) -> Trial | None:
        """None if the API server would refuse the pod."""
        if edits not in self._trials:
            self._trials[edits] = self._run(edits)
        return self._trials[edits]

    def admitted(self, edits: Edits) -> Trial:
        """The trial of edits that the API server is known to accept."""
        trial = self.of(edits)
        assert trial is not None
        return trial

    def fits(self, edits: Edits) -> bool:
        trial = self.of(edits)
        return trial is not None and trial.fits

    def has_place(self, edits: Edits) -> bool:
        """Whether the pod can be scheduled, with preemption if necessary."""
        trial = self.of(edits)
        if trial is None or trial.fits:
            return trial is not None
        if edits not in self._preempts:
            self._preempts[edits] = self._can_preempt(trial)
        return self._preempts[edits]

    def prove(self, edits: Edits) -> Decision:
        """The whole engine's answer, as `explain` would give it."""
        trial = self.admitted(edits)
        if trial.fits:
            return trial.decision
        if edits not in self._proofs:
            self._count(_POD_PREEMPTED * len(trial.state.pods))
            proof = self._engine.decide(trial.state, trial.pod, self._now, seed=self._seed)
            self._proofs[edits] = proof
        return self._proofs[edits]

    def added_node(self, edits: Edits) -> str:
        state, _ = self._edited_state(edits)
        [name] = state.nodes.row.keys() - self._state.nodes.row.keys()
        return name

    def victims(self, edits: Edits) -> list[Pod]:
        preemption, pods = self.prove(edits).preemption, self.admitted(edits).state.objects.of(Pod)
        return [pods[victim.pod] for victim in preemption.chosen.victims] if preemption else []

    def evicts_a_sibling(self, edits: Edits) -> bool:
        """That would only make another pod of the workload Pending."""
        pod = self.source.pod
        own = pod.namespace, workload_of(pod)
        return any((other.namespace, workload_of(other)) == own for other in self.victims(edits))

    def _run(self, edits: Edits) -> Trial | None:
        source = self.source
        try:
            state, pod = self._edited_state(edits)
            if source.is_in_place(edits):
                pod = replace(pod, spec=source.updated(edits))
            else:
                pod = source.successor(pod, edits)
        except InputError:
            return None
        backed = backed_requests(pod_requests(pod)[0], state)
        searched = pod.spec.resource_claims or backed or pod.pvc_names
        each = _NODE_SEARCHED if searched or self._engine.extenders else _NODE_FILTERED
        self._count(each * len(state.nodes))
        engine = self._context.engine_without_preemption
        decision = engine.decide(state, pod, self._now, seed=self._seed)
        decision.drop_details()
        return Trial(state, pod, decision)

    def _can_preempt(self, trial: Trial) -> bool:
        state, pod, decision = trial
        hopeful = ~unresolvable_nodes(decision.blockers, state.nodes.all)
        if not (hopeful.any() and state.pods.any_below(pod.priority)):
            return False
        self._count(_POD_PREEMPTED * int(state.pods.per_node[hopeful].sum()))
        cycle = Cycle(state, pod, self._now, seed=self._seed)
        return self._engine.attempt(cycle).decision.preemption is not None

    def _edited_state(self, edits: Edits) -> tuple[ClusterState, Pod]:
        """The engine takes the pod as an argument, so edits to its spec alone share a state."""
        source = self.source
        cluster_edits = frozenset(edit for edit in edits if edit.cluster)
        key = cluster_edits, source.is_in_place(edits), source.changes_template(edits)
        if key not in self._states:
            state, pod = self._edited_cluster(cluster_edits), source.pod
            if not source.is_in_place(edits):
                sandbox = Sandbox(state, self._engine, self._now)
                state, pod = sandbox.state, _recreated(pod, sandbox, source.changes_template(edits))
            self._states[key] = state, pod
        return self._states[key]

    def _edited_cluster(self, edits: Edits) -> ClusterState:
        """Made once, since a new node means a new table of nodes."""
        if edits not in self._clusters:
            sandbox = Sandbox(self._state, self._engine, self._now)
            for edit in in_order(edits):
                assert edit.cluster
                edit.cluster(sandbox)
                self.work += _NODE_REBUILT * len(self._state.nodes) // (1 if edit.new_node else 10)
            self._clusters[edits] = sandbox.state
        return self._clusters[edits]

    def _count(self, work: int) -> None:
        self.runs += 1
        self.work += _RUN + work
        self._context.progress(min(self.work, MAX_WORK), MAX_WORK)


def _recreated(pod: Pod, sandbox: Sandbox, revised: bool) -> Pod:
    """Stricter than `Sandbox.recreate`: assumes no volume, and deletes only the pod's claims."""
    find = sandbox.state.objects.get
    claims = [
        *pvcs_of(pod, sandbox.state.objects),
        *extended_claims_of(pod, sandbox.state.objects),
        *(
            find(ResourceClaim, entry.resource_claim_name, pod.namespace)
            for entry in pod.status.resource_claim_statuses
        ),
    ]
    sandbox.delete(pod)
    for claim in claims:
        if claim and is_owned_by(claim, pod):
            sandbox.delete(claim)
    fresh = Pod(pod.metadata, pod.spec)
    fresh = _revised(fresh, sandbox) if revised else fresh
    fresh, made = claims_from_templates(fresh, sandbox.state, admission_of(sandbox.state))
    for obj in (*made, fresh):
        # A volume's claim has a fixed name, which something else may have taken.
        if not (isinstance(obj, PersistentVolumeClaim) and find(type(obj), obj.key)):
            sandbox.put(obj)
    return fresh


def _revised(pod: Pod, sandbox: Sandbox) -> Pod:
    """A changed template is a new revision, which matchLabelKeys and default spreading notice."""
    meta, owner = pod.metadata, pod.metadata.controller
    revision = {key: _NEW_REVISION for key in REVISION_LABELS if key in meta.labels}
    meta = replace(meta, labels=meta.labels | revision)
    name = owner.name if owner and owner.kind == "ReplicaSet" else ""
    if revision and (old := sandbox.state.objects.get(ReplicaSet, name, pod.namespace)):
        selector = old.spec.selector or LabelSelector()
        selector = replace(selector, match_labels=selector.match_labels | revision)
        sandbox.put(replace(old, spec=replace(old.spec, selector=selector)))
    return replace(pod, metadata=meta)
