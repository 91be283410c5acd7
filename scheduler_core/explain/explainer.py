"""Asks the engine about pods, and gathers what a reader needs besides the answer."""

import difflib
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from scheduler_core.explain import notes
from scheduler_core.explain.context import Basis, Context, Note
from scheduler_core.explain.estimate import DEVICE_KINDS, VOLUME_KINDS, taken_out
from scheduler_core.explain.explanation import Explanation
from scheduler_core.explain.startup import events_of
from scheduler_core.framework.decision import Decision
from scheduler_core.framework.engine import Engine
from scheduler_core.model.errors import InputError
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.snapshot import Snapshot
from scheduler_core.model.text import listed
from scheduler_core.snapshot import Gap, gaps
from scheduler_core.state import ClusterState
from scheduler_core.version import MIRRORED_KUBERNETES


def time_of(snapshot: Snapshot) -> datetime:
    """The "now" of a snapshot. It never comes from the wall clock, so answers repeat."""
    return snapshot.taken_at or datetime.fromtimestamp(0, UTC)


def cluster_version(snapshot: Snapshot) -> str:
    """The API server's version or, failing that, the commonest kubelet's. May be empty."""
    kubelets = Counter(node.status.node_info.kubelet_version for node in snapshot.of(Node))
    return snapshot.server_version or max(
        kubelets, key=lambda v: (bool(v), kubelets[v]), default=""
    )


class Explainer:
    """Explains each pod alone, on one state, which it never changes."""

    def __init__(
        self,
        state: ClusterState,
        engine: Engine,
        now: datetime,
        *,
        seed: int = 0,
        missing: Sequence[Gap] = (),
        version: str = "",
    ) -> None:
        self.state = state
        self.engine = engine
        self.now = now
        self.seed = seed
        self.missing = missing
        self.version = version

    @classmethod
    def of(cls, snapshot: Snapshot, engine: Engine, *, seed: int = 0) -> "Explainer":
        return cls(
            ClusterState(snapshot.objects),
            engine,
            time_of(snapshot),
            seed=seed,
            missing=gaps(snapshot),
            version=cluster_version(snapshot),
        )

    def knows(self, key: str) -> bool:
        return key in self.state.objects.of(Pod)

    def pod(self, key: str) -> Pod:
        """The pod named `namespace/name`. Raises InputError, with a near miss if there is one."""
        pods = self.state.objects.of(Pod)
        if key in pods:
            return pods[key]
        name = key.rpartition("/")[2]
        close = [other for other, pod in pods.items() if pod.name.startswith(name)]
        close = close or difflib.get_close_matches(key, list(pods)[:20_000], n=1)
        hint = f"; did you mean {min(close, key=len)}?" if close else ""
        raise InputError(f"there is no pod {key} among the {len(pods):,} that were read{hint}")

    def explain(self, key: str) -> Explanation:
        """An estimate: a placed pod is taken off its node and scheduled again."""
        return self._explain(self.state, self.pod(key), self.now, self.seed, "estimated")

    def replay(self, decision: Decision, basis: Basis) -> Explanation:
        """A stored decision again, with every detail. The state must be of its revision."""
        state = self.state.fork()
        state.resume(decision.moment)
        pod = state.objects.of(Pod)[decision.pod]
        return self._explain(state, pod, decision.time, decision.seed, basis)

    def _explain(
        self, state: ClusterState, pod: Pod, now: datetime, seed: int, basis: Basis
    ) -> Explanation:
        asked, moment = pod, state.moment()
        missing = [gap for gap in self.missing if not gap.pods or pod.key in gap.pods]
        if not pod.awaits_node:
            state, asked = taken_out(state, pod, {gap.kind for gap in missing})
        decision = self.engine.decide(state, asked, now, seed=seed)
        decision.moment = moment
        real = pod.spec.node_name or (decision.node if basis == "recorded" else None)
        if real and any(decision.nodes[row] == real for row in decision.best_rows):
            decision.node = real
        refusal = pod.condition("PodScheduled")
        said = [refusal.message] if refusal and refusal.status == "False" else []
        said += [e.message for e in events_of(pod, state) if e.reason == "FailedScheduling"]
        found = (
            *notes.about_scheduler(pod, decision, self.engine),
            *notes.about_pod(pod, state),
            *(Note("missing", gap.problem, gap.command) for gap in missing),
            *self._deciding_bugs(state, asked, decision),
            *notes.about_disagreement(pod, decision, basis, self.engine),
            *notes.about_preemption(decision),
            *(Note("config", warning) for warning in self.engine.warnings),
            *notes.about_version(self.version if basis != "recorded" else ""),
        )
        context = Context(
            basis,
            bound_to=real,
            static=pod.is_static and bool(pod.spec.node_name),
            unknown_scheduler=""
            if pod.scheduler_name in self.engine.profiles
            else pod.scheduler_name,
            scheduler_message=said[0] if said and not real else "",
            lacking=_lacking(decision, missing),
            notes=found,
        )
        return Explanation(decision, context)

    def _deciding_bugs(self, state: ClusterState, pod: Pod, decision: Decision) -> Iterator[Note]:
        """Schedule again without each bug that was met, to learn whether it matters."""
        for quirk in sorted(decision.quirks, key=lambda quirk: quirk.name):
            fixed = self.engine.decide(
                state, pod, decision.time, seed=decision.seed, without=frozenset([quirk])
            )
            if _result(fixed) != _result(decision):
                yield Note(
                    "bug",
                    f"A bug in kube-scheduler {MIRRORED_KUBERNETES} decides this: {quirk.value}. "
                    f"Without it, the pod would {_fate(fixed)}.",
                )


def _lacking(decision: Decision, missing: list[Gap]) -> str:
    """The kind whose absence from the input, not anything in the cluster, stops the pod."""
    kinds = ["Node"] if not decision.nodes else []
    if decision.node is None and decision.blockers:
        first = decision.blockers[0]
        if first.plugin.startswith("Volume") and first.stage == "PreFilter":
            kinds += [*VOLUME_KINDS, "StorageClass"]
        if first.plugin == "DynamicResources":
            kinds += DEVICE_KINDS
    return next((kind for kind in kinds if any(gap.kind == kind for gap in missing)), "")


def _result(decision: Decision) -> object:
    chosen = decision.preemption.chosen if decision.preemption else None
    return decision.best_rows, chosen


def _fate(decision: Decision) -> str:
    if decision.preemption:
        chosen = decision.preemption.chosen
        return f"preempt {listed(victim.pod for victim in chosen.victims)} on {chosen.node}"
    best = listed((decision.nodes[row] for row in decision.best_rows), joint="or")
    return f"go to {best}" if best else "fit nowhere"
