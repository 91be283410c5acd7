"""One entry of a plan: check it again, evict the pod, and see its replacement in."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from scheduler_core.cluster.interfaces import EvictionResponse, Evictor
from scheduler_core.cluster.rate_limit import Guard
from scheduler_core.disruption.check import BUILT_IN_SCHEDULERS, Running
from scheduler_core.framework.engine import Engine
from scheduler_core.live.evict.progress import Ledger, Pace, Progress, State
from scheduler_core.live.evict.succession import Succession, budgets_are_counted, is_ready
from scheduler_core.live.evict.view import BLIND_SECONDS, HaltError, View
from scheduler_core.model.pod import Pod
from scheduler_core.rebalance.eviction_simulator import is_replaced
from scheduler_core.rebalance.plan import MAX_TIED, Entry
from scheduler_core.rebalance.planner import recheck
from scheduler_core.rebalance.policy import Policy

_TRIES = 5
_MAX_RETRY_SECONDS = 120
# A budget that is not counted by then is taken as it stands.
_COUNTING_SECONDS = 10


@dataclass(frozen=True)
class Means:
    """What the moves of a run share."""

    policy: Policy
    engine: Engine
    pace: Pace
    view: View
    evictor: Evictor
    ledger: Ledger
    guard: Guard
    running: Callable[[Iterable[str]], Running]


class Move:
    def __init__(self, entry: Entry, means: Means) -> None:
        self.progress = Progress.of(entry)
        self.disturbed = False
        """Whether it has evicted a pod that had not finished."""
        self._planned = self._checked = entry
        self._means = means
        self._view = means.view

    def make(self) -> None:
        """Raises HaltError."""
        self.progress = replace(self.progress, began_at=self._view.clock())
        if succession := self._evict():
            self._follow(succession)

    def abandon(self) -> None:
        if self.progress.over:
            return
        if self.progress.evicted_at:
            self._end("stopped", "It was evicted, and the run stopped before the move was over.")
        else:
            self._end("stopped", "It was not evicted, as the run stopped first.")

    def _evict(self) -> Succession | None:
        for tries_left in reversed(range(_TRIES)):
            pod = self._check()
            if pod is None or not self._claim():
                return None
            succession, entry = Succession(self._view.state, pod), self._checked
            self._note("evicting", f"Evicting it from {entry.source}. {entry.why}")
            note = f"Evicted from {entry.source} by {entry.strategy}: {entry.selected_because}."
            grace = self._means.policy.grace_period_seconds
            answer = self._means.evictor.evict(pod, grace, f"{note} {entry.why}", self._means.guard)
            if answer.outcome == "evicted":
                self.disturbed = not pod.finished
                self.progress = replace(self.progress, evicted_at=self._view.clock())
                return succession
            seconds = answer.retry_after_seconds
            if answer.outcome != "later" or not tries_left or seconds > _MAX_RETRY_SECONDS:
                break
            self._note("evicting", f"{answer.words} Trying again in {seconds:g} s.")
            self._view.pause(seconds)
        self._give_up(answer)
        return None

    def _check(self) -> Pod | None:
        view, means, entry = self._view, self._means, self._planned
        view.wait(lambda: budgets_are_counted(view.state, entry.pod, entry.uid), _COUNTING_SECONDS)
        pod = view.state.objects.get(Pod, entry.pod)
        running = means.running({pod.scheduler_name} - {*BUILT_IN_SCHEDULERS} if pod else ())
        fresh = recheck(entry, means.policy, view.state, means.engine, view.clock(), running)
        if fresh.verdict == "skip":
            self._end("skipped", fresh.why)
            return None
        self._checked, tied = fresh, fresh.tied[:MAX_TIED]
        self.progress = replace(
            self.progress, predicted=fresh.to, tied=tied, tied_count=len(fresh.tied)
        )
        return view.state.objects.of(Pod)[entry.pod]

    def _claim(self) -> bool:
        self._means.guard()
        if self.progress.state == "evicting" or self._means.ledger.claim(self._planned):
            return True
        # A ledger also refuses once it has been told to stop.
        self._means.guard()
        # The ledger's record of it is the other run's, so this is not noted.
        text, now = "Another run has taken it.", self._view.clock()
        self.progress = replace(self.progress, state="skipped", text=text, ended_at=now)
        return False

    def _give_up(self, answer: EvictionResponse) -> None:
        if answer.outcome == "gone":
            self._end("skipped", "It is gone already.")
        elif answer.outcome == "unknown":
            raise self._halt("stopped", f"It may or may not have been evicted. {answer.words}")
        elif answer.outcome == "failed":
            raise self._halt("stopped", f"It was not evicted. {answer.words}")
        else:
            self._end("refused", f"The API server refused. {answer.words}")

    def _follow(self, succession: Succession) -> None:
        view, old = self._view, succession.old
        replaced = is_replaced(old)
        awaited = "its replacement" if replaced else "it to go"
        self._note("replacing", f"Evicted. Waiting for {awaited}.")
        if not view.wait(succession.has_begun, BLIND_SECONDS):
            raise self._halt("stopped", "Its eviction was accepted, but it is not being deleted.")
        text = self._see_replacement_in(succession) if replaced else "Deleted."
        # The next check has to see the room that this pod gives back.
        view.wait(lambda: succession.is_vacated(view.clock()))
        self._end("done", text)

    def _see_replacement_in(self, succession: Succession) -> str:
        """Each wait begins anew if the replacement is itself deleted, as by a preemption."""
        for _ in range(_TRIES):
            new = self._await_node(succession)
            if new is None:
                return "Evicted. Its workload has shrunk meanwhile, so it has no replacement."
            where = self._record_landing(new)
            # A pod that was unwell before proves nothing by being unwell after.
            if not is_ready(succession.old):
                return f"Its replacement is {where}."
            self._note("replacing", f"Its replacement is {where}. Waiting for it to be Ready.")
            if self._await_readiness(succession, new):
                return f"Its replacement is Ready {where}."
        raise self._halt("stranded", "Its replacements keep being deleted.")

    def _await_node(self, succession: Succession) -> Pod | None:
        view, seconds = self._view, self._means.pace.pending_seconds

        def is_decided() -> bool:
            new = succession.replacement()
            return bool(new.spec.node_name) if new else succession.is_unwanted()

        # It may need the old pod's room, or its name.
        view.wait(lambda: is_decided() or succession.is_vacated(view.clock()))
        decided, new = view.wait(is_decided, seconds), succession.replacement()
        if decided:
            return new
        if new is None:
            raise self._halt("stranded", f"No replacement has been made after {seconds:g} s.")
        self.progress = replace(self.progress, replacement=new.key)
        why = (scheduled := new.condition("PodScheduled")) and scheduled.message
        why = why or f"{new.scheduler_name} has not tried to place it"
        text = f"Its replacement {new.name} is still Pending after {seconds:g} s: {why}"
        raise self._halt("stranded", text.removesuffix(".") + ".")

    def _await_readiness(self, succession: Succession, new: Pod) -> bool:
        """False if it is deleted first."""
        seconds = self._means.pace.ready_seconds

        def latest() -> Pod | None:
            found = succession.replacement()
            return found if found and found.metadata.uid == new.metadata.uid else None

        self._view.wait(lambda: not (pod := latest()) or is_ready(pod) or pod.finished, seconds)
        pod = latest()
        if pod is None or is_ready(pod) or pod.status.phase == "Succeeded":
            return pod is not None
        fate = "has failed" if pod.finished else f"is not Ready after {seconds:g} s"
        text = f"Its replacement {pod.name} on {pod.spec.node_name} {fate}{_trouble(pod)}."
        raise self._halt("stranded", text)

    def _record_landing(self, new: Pod) -> str:
        node, planned, checked = new.spec.node_name, self._planned, self._checked
        unsure = node not in planned.tied and planned.tied_count > len(planned.tied)
        self.progress = replace(
            self.progress,
            replacement=new.key,
            actual=node,
            as_predicted=node in checked.tied,
            as_planned=None if unsure else node in planned.tied,
        )
        if node == checked.to:
            return f"on {node}, as predicted"
        if node in checked.tied:
            return f"on {node}, which was tied with the predicted {checked.to}"
        return f"on {node}{' again' * (node == checked.source)}, not on the predicted {checked.to}"

    def _halt(self, state: State, text: str) -> HaltError:
        self._end(state, text)
        return HaltError(f"{self._planned.pod}: {text}")

    def _end(self, state: State, text: str) -> None:
        self.progress = replace(self.progress, ended_at=self._view.clock())
        self._note(state, text)

    def _note(self, state: State, text: str) -> None:
        self.progress = replace(self.progress, state=state, text=text)
        self._means.ledger.note(self.progress)


def _trouble(pod: Pod) -> str:
    containers = (*pod.status.init_container_statuses, *pod.status.container_statuses)
    reasons = (each.state.waiting.reason for each in containers if each.state.waiting)
    reason = pod.status.reason or next(reasons, "")
    return f": {reason}" if reason else ""
