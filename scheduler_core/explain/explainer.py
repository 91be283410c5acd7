"""The Explainer, which runs the engine for a pod and adds context and notes to the decision."""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain

import numpy as np

from scheduler_core.explain import notes
from scheduler_core.explain.context import OUR_OWN, Basis, ExplanationContext, Note
from scheduler_core.explain.estimate import DEVICE_KINDS, without_extended_claims, without_pod
from scheduler_core.explain.explanation import Explanation
from scheduler_core.explain.notes import gaps_now
from scheduler_core.explain.sentences import binding_failure
from scheduler_core.explain.startup import events_of
from scheduler_core.framework.announcements import Announcement, announcement_of
from scheduler_core.framework.decision import Decision, ScoreColumn
from scheduler_core.framework.engine import Engine
from scheduler_core.framework.not_judged import why_pods_incomplete
from scheduler_core.framework.results import Blocker
from scheduler_core.model.errors import InputError
from scheduler_core.model.kinds import WATCHED
from scheduler_core.model.pod import Pod
from scheduler_core.model.snapshot import Snapshot
from scheduler_core.model.text import listed
from scheduler_core.snapshot import Gap, gaps
from scheduler_core.state import ClusterState
from scheduler_core.state.schedulers import has_answered


def _restore_details(stored: Decision, replayed: Decision) -> Decision:
    """A stored decision with the details of its replay, wherever the two agree."""
    if replayed.nodes != stored.nodes:
        return stored
    unused = {_blocker_key(blocker): blocker for blocker in replayed.blockers}
    blockers = []
    for blocker in stored.blockers:
        match = unused.pop(_blocker_key(blocker), None)
        if match is None or (blocker.nodes & ~match.nodes).any():
            blockers.append(blocker)
        else:
            blockers.append(replace(blocker, detail=match.detail))
            unused[_blocker_key(blocker)] = replace(match, nodes=match.nodes & ~blocker.nodes)
    for blocker in unused.values():
        # A costly filter skipped the nodes that were rejected already. These go last, so that
        # no node's first blocker changes.
        nodes = blocker.nodes & ~stored.feasible
        if blocker.plugin in stored.unchecked and nodes.any():
            cause = replace(blocker.cause, joint=False)
            blockers.append(replace(blocker, cause=cause, nodes=nodes))
    inputs = {}
    if np.isin(stored.scored, replayed.scored).all():
        inputs = {column.plugin: column.detail for column in replayed.scores}
    scores = [
        ScoreColumn(c.plugin, c.weight, c.values, c.purpose, inputs.get(c.plugin))
        for c in stored.scores
    ]
    return replace(stored, blockers=blockers, scores=scores)


def _blocker_key(blocker: Blocker) -> tuple[str, str, str]:
    return blocker.plugin, blocker.cause.reason, blocker.caption


# The reasons that kube-scheduler gives when it finds no object of a kind.
_ABSENCES = {
    "PersistentVolumeClaim": r'^persistentvolumeclaim ".*" not found|^waiting for ephemeral',
    "PersistentVolume": r'^persistentvolume ".*" not found|bound to non-existent pv\(s\)',
    "StorageClass": r"^pod has unbound immediate|^storageclass\.",
    "PodGroup": r"^gang .*: its PodGroup was not found$",
}


def time_of(snapshot: Snapshot) -> datetime:
    """The time of a snapshot. It never comes from the wall clock, so that answers repeat."""
    return snapshot.taken_at or datetime.fromtimestamp(0, UTC)


def favour(decision: Decision, node: str | None) -> None:
    """Makes `node`, the cluster's own choice, the decision's node if it ties for the top score."""
    if any(decision.nodes[row] == node for row in decision.best_rows):
        decision.node = node


class Explainer:
    """Explains pods one at a time on a cluster state, which it never changes."""

    def __init__(
        self,
        state: ClusterState,
        engine: Engine,
        now: datetime,
        *,
        seed: int = 0,
        missing: Sequence[Gap] = (),
        unlisted: frozenset[str] = frozenset(),
    ) -> None:
        self.state = state
        self.engine = engine
        self.now = now
        self.seed = seed
        self.missing = missing
        self._unlisted = unlisted

    @classmethod
    def of(cls, snapshot: Snapshot, engine: Engine, *, seed: int = 0) -> "Explainer":
        return cls(
            ClusterState(snapshot.objects),
            engine,
            time_of(snapshot),
            seed=seed,
            missing=gaps(snapshot, engine.add_ons),
        )

    @classmethod
    def following(
        cls,
        state: ClusterState,
        source: Snapshot,
        engine: Engine,
        now: datetime,
        missing: Sequence[Gap] = (),
    ) -> "Explainer":
        """An Explainer for a watched cluster, whose `state` keeps changing.

        `source` is the first listing. Only its listed kinds are used.
        """
        unlisted = frozenset(kind.__name__ for kind in WATCHED) - source.listed_kinds
        return cls(state, engine, now, missing=missing, unlisted=unlisted)

    def knows(self, key: str) -> bool:
        return key in self.state.objects.of(Pod)

    def pod(self, key: str) -> Pod:
        """The pod named `namespace/name`. Raises InputError, which suggests a similar name."""
        pods = self.state.objects.of(Pod)
        if key in pods:
            return pods[key]
        name = key.rpartition("/")[2]
        close = [other for other, pod in pods.items() if pod.name.startswith(name)]
        close = close or difflib.get_close_matches(key, list(pods)[:20_000], n=1)
        hint = f"; did you mean {min(close, key=len)}?" if close else ""
        if unseen := why_pods_incomplete(self.state, key.partition("/")[0]):
            hint = f", but {unseen[0]}"
        raise InputError(f"there is no pod {key} among the {len(pods):,} that were read{hint}")

    def explain(self, key: str) -> Explanation:
        """Explains a pod as if it were scheduled now. A placed one is first taken off its node."""
        pod = self.pod(key)
        return self._explain(self.state, pod, "estimated", pod.spec.node_name or None)

    def reconstruct(self, key: str, node: str) -> Explanation:
        """Explains another scheduler's choice of `node`, on the state just before the binding."""
        return self._explain(self.state, self.pod(key), "reconstructed", node)

    def replay(
        self, decision: Decision, basis: Basis, *, bound_to: str | None = None
    ) -> Explanation:
        """Explains a stored decision with its per-node details, on the state of its revision.

        A reconstructed decision does not say where the pod went, so pass its context's `bound_to`.
        A simulated one describes its own attempt, even if the pod later went elsewhere.
        """
        state = self.state.fork()
        state.use_version(decision.kubernetes)
        state.resume(decision.moment)
        pod = state.objects.of(Pod)[decision.pod]
        ours = decision.node if basis in OUR_OWN and not binding_failure(decision) else None
        real = ours if basis == "simulated" else bound_to or pod.spec.node_name or ours
        return self._explain(state, pod, basis, real, decision)

    def gaps_of(self, pod: Pod) -> list[Gap]:
        """The gaps in the input that affect this pod."""
        found = [*self.missing, *gaps_now(pod, self.state, self._unlisted, self.engine.add_ons)]
        return [gap for gap in found if not gap.pods or pod.key in gap.pods]

    def context_of(
        self, pod: Pod, decision: Decision, real: str, *, error: bool = False
    ) -> ExplanationContext:
        """The context of another scheduler's attempt, which `decision` reconstructs.

        `real` is empty if the pod got no node, and `error` says that an error was the reason.
        The engine is not run again, so notes on mirrored bugs are left to `replay`.
        """
        return self._context(self.state, pod, decision, "reconstructed", real or None, error=error)

    def _explain(
        self,
        state: ClusterState,
        pod: Pod,
        basis: Basis,
        real: str | None,
        stored: Decision | None = None,
    ) -> Explanation:
        now, seed = (stored.time, stored.seed) if stored else (self.now, self.seed)
        world, asked = state, pod
        if not pod.awaits_node:
            world, asked = without_pod(state, pod, {gap.kind for gap in self.gaps_of(pod)})
        elif basis == "estimated" and announcement_of(pod, state):
            world = without_extended_claims(state, pod)
        decision = fresh = self.engine.decide(world, asked, now, seed=seed)
        decision.moment = state.moment()
        if stored:
            decision = _restore_details(replace(stored), fresh)
        favour(decision, real)
        more = chain(notes.about_claims(pod, asked), self._deciding_bugs(world, asked, fresh))
        return Explanation(decision, self._context(state, pod, decision, basis, real, more))

    def _context(
        self,
        state: ClusterState,
        pod: Pod,
        decision: Decision,
        basis: Basis,
        real: str | None,
        more: Iterable[Note] = (),
        error: bool = False,
    ) -> ExplanationContext:
        engine, missing = self.engine, self.gaps_of(pod)
        static = pod.is_static and bool(real)
        preassigned = basis == "reconstructed" and bool(pod.spec.node_name) and not static
        chosen = not (static or preassigned)
        unknown = "" if engine.has_profile(pod) else pod.scheduler_name
        answers = bool(unknown) and has_answered(unknown, state)
        binding = _binding_under_way(pod, state, decision) if basis == "estimated" else None
        silent = basis == "estimated" and not answers
        found = [*notes.about_scheduler(pod, decision, engine, silent=silent)] if chosen else []
        # A pod that has only just been created has had no time to start.
        found += () if preassigned else notes.about_pod(pod, state)
        if not static:
            found += () if binding else notes.about_nomination(decision, state)
            found += (*(Note("missing", gap.problem, gap.command) for gap in missing), *more)
            if chosen and not (error or binding):
                found += notes.about_disagreement(pod, real, decision, basis, engine, bool(missing))
            found += (
                *notes.about_preemption(decision),
                *(Note("config", warning) for warning in engine.warnings),
                *notes.about_version(decision.kubernetes),
            )
        settled = real or binding or basis == "simulated"
        return ExplanationContext(
            basis,
            bound_to=real,
            static=static,
            unknown_scheduler=unknown,
            scheduler_message="" if settled else _last_refusal(pod, state),
            lacking=_lacking(decision, missing),
            notes=tuple(found),
            ended="finished" if pod.finished else "terminating" if pod.terminating else "",
            cluster_version=decision.kubernetes.cluster,
            preassigned=preassigned,
            daemon_set=notes.daemon_set_of(pod),
            scheduler_error=error,
            being_bound_to=binding.node if binding else "",
            awaited=binding.awaited if binding else "",
            scheduler_answers=answers,
        )

    def _deciding_bugs(self, state: ClusterState, pod: Pod, decision: Decision) -> Iterator[Note]:
        """A note for each mirrored bug without which the pod would be scheduled differently."""
        for quirk in sorted(decision.quirks, key=lambda quirk: quirk.name):
            fixed = self.engine.decide(
                state, pod, decision.time, seed=decision.seed, without=frozenset([quirk])
            )
            if _result(fixed) != _result(decision):
                yield Note(
                    "bug",
                    f"A bug in kube-scheduler {state.version.release} decides this: {quirk.text}. "
                    f"Without it, the pod would {_fate(fixed)}.",
                )


def _binding_under_way(pod: Pod, state: ClusterState, decision: Decision) -> Announcement | None:
    """A pod that has nothing to wait for, and does not fit there, was nominated by another."""
    found = announcement_of(pod, state)
    return found if found and (found.awaited or found.node == decision.node) else None


def _last_refusal(pod: Pod, state: ClusterState) -> str:
    condition = pod.condition("PodScheduled")
    if condition and condition.status == "False" and condition.message:
        return condition.message
    events = (event for event in events_of(pod, state) if not event.from_autoscaler)
    return next((event.message for event in events if event.reason == "FailedScheduling"), "")


def _lacking(decision: Decision, missing: list[Gap]) -> str:
    """The kind that blocks the pod only because the input lacks it, or empty."""
    kinds = ["Node"] if not decision.nodes else []
    if decision.node is None and decision.blockers:
        first = decision.blockers[0]
        kinds += [kind for kind, sign in _ABSENCES.items() if re.search(sign, first.cause.reason)]
        if first.plugin == "DynamicResources":
            kinds += DEVICE_KINDS
    return next((kind for kind in kinds if any(gap.kind == kind for gap in missing)), "")


def _result(decision: Decision) -> object:
    chosen = decision.preemption.chosen if decision.preemption else None
    return decision.best_rows, chosen


def _fate(decision: Decision) -> str:
    if decision.failed:
        return "meet an error"
    if decision.preemption:
        chosen = decision.preemption.chosen
        return f"preempt {listed(victim.pod for victim in chosen.victims)} on {chosen.node}"
    best = listed((decision.nodes[row] for row in decision.best_rows), joint="or")
    return f"go to {best}" if best else "fit nowhere"
