"""Reserve, Permit and the binding cycle (PreBind, Bind, PostBind) for one pod."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from threading import Event, Lock
from types import UnionType
from typing import Any, TypeVar

from scheduler_core.cluster.cancellation import cancelled_by
from scheduler_core.framework.calling import call_plugin, check_return
from scheduler_core.framework.decision import PluginEvent
from scheduler_core.framework.engine import Attempt
from scheduler_core.framework.extender import Extender
from scheduler_core.framework.plugin import Plugin, PreFilter
from scheduler_core.framework.results import Rejected, SchedulingError, Wait
from scheduler_core.framework.waiting_pods import WaitingRoom
from scheduler_core.framework.writer import ClusterWriter
from scheduler_core.model.admission import with_topology_labels
from scheduler_core.model.pod import Pod
from scheduler_core.state.cluster import on_node

R = TypeVar("R")

MAX_PERMIT_WAIT = timedelta(minutes=15)

_RETURN_TYPES: dict[str, type | UnionType] = {"Permit": Wait | None, "Bind": bool}


class BindingError(Exception):
    """Raised when the pod will not be bound in this attempt. The decision's steps say why."""

    def __init__(self, reason: str, *, errored: bool = False) -> None:
        super().__init__(reason or "the binding was refused")
        self.errored = errored


class _Cancellation:
    """A race between the scheduling thread, which cancels, and PreBind's end. One of them wins."""

    def __init__(self) -> None:
        self.reason = ""
        self.cancelled = Event()
        self._settled = Lock()

    def cancel(self, reason: str) -> bool:
        if self._settled.acquire(blocking=False):
            self.reason = reason
            self.cancelled.set()
        return self.cancelled.is_set()

    def end(self) -> str:
        """Why the binding was cancelled. If that is empty, it no longer can be."""
        if not self._settled.acquire(blocking=False):
            self.cancelled.wait()
        return self.reason


class Binding:
    def __init__(self, attempt: Attempt, node: str) -> None:
        self.attempt = attempt
        self.node = node
        cycle, pod = attempt.cycle, attempt.cycle.pod
        if not cycle.live:
            # A simulated binding follows at once, and would count the pod again for these labels.
            pod = with_topology_labels(
                pod, cycle.nodes.objects[cycle.nodes.row[node]], cycle.version
            )
        self.assumed = on_node(pod, node)
        self._cancellation: _Cancellation | None = None

    def reserve(self, waiting: WaitingRoom) -> dict[str, datetime]:
        """Assumes the pod, then runs Reserve and Permit. Returns each waiting Permit's deadline."""
        cycle, profile = self.attempt.cycle, self.attempt.profile
        cycle.state.assume(self.assumed, cycle.info)
        for reserver in profile.reserves:
            self._run("Reserve", reserver.name, reserver.reserve, cycle, self.node)
            self._note_done("Reserve", reserver)
        cycle.lap("Reserve")
        deadlines = {}
        for plugin in profile.permits:
            wait = self._run("Permit", plugin.name, plugin.permit, cycle, self.node, waiting)
            if wait:
                seconds = min(wait.timeout_seconds, MAX_PERMIT_WAIT.total_seconds())
                deadlines[plugin.name] = cycle.now + timedelta(seconds=seconds)
            self.note("Permit", plugin.name, "waiting" if wait else "allowed")
        cycle.lap("Permit")
        return deadlines

    def has_pre_bind_work(self) -> bool:
        """PreBindPreFlight. A plugin that fails to answer is taken to have none."""
        for plugin in self.attempt.profile.pre_binds:
            with suppress(SchedulingError, Rejected):
                ask = plugin.pre_bind_pre_flight
                if call_plugin("PreBind", plugin.name, ask, self.attempt.cycle, self.node):
                    return True
        return False

    def allow_cancelling(self) -> None:
        """Call it before `bind`."""
        self._cancellation = _Cancellation()

    def cancel(self, reason: str) -> bool:
        """Has `bind` fail before it binds. False if that is too late, or was never allowed."""
        return self._cancellation is not None and self._cancellation.cancel(reason)

    def bind(self, writer: ClusterWriter, extenders: Sequence[Extender]) -> None:
        """The binding cycle, which may run on another thread."""
        cycle, profile = self.attempt.cycle, self.attempt.profile
        if self._cancellation:
            self._pre_bind_unless_cancelled(writer, self._cancellation)
        else:
            self._pre_bind(writer)
        cycle.lap("PreBind")
        self.note_bound(self._bind(writer, extenders))
        cycle.lap("Bind")
        for plugin in profile.post_binds:
            # The pod is bound whatever happens here.
            with suppress(BindingError):
                self._run("PostBind", plugin.name, plugin.post_bind, cycle, self.node)
                self._note_done("PostBind", plugin)
        cycle.lap("PostBind")

    def undo(self) -> None:
        cycle = self.attempt.cycle
        for plugin in reversed(self.attempt.profile.reserves):
            with suppress(BindingError):
                self._run("Unreserve", plugin.name, plugin.unreserve, cycle, self.node)
                self._note_done("Unreserve", plugin)

    def note(self, point: str, plugin: str, result: str) -> None:
        self.attempt.decision.steps.append(PluginEvent(point, plugin, result))

    def note_bound(self, binder: str) -> None:
        self.note("Bind", binder, f"bound to {self.node}")

    def is_involved(self, plugin: Plugin) -> bool:
        """False if the plugin's PreFilter skipped the pod, so that it has nothing to reserve."""
        data = self.attempt.cycle.data
        return not isinstance(plugin, PreFilter) or data.get(plugin.name) is not None

    def _pre_bind(self, writer: ClusterWriter) -> None:
        for plugin in self.attempt.profile.pre_binds:
            self._run(
                "PreBind", plugin.name, plugin.pre_bind, self.attempt.cycle, self.node, writer
            )
            self._note_done("PreBind", plugin)

    def _pre_bind_unless_cancelled(self, writer: ClusterWriter, race: _Cancellation) -> None:
        steps = self.attempt.decision.steps
        before = len(steps)
        try:
            with cancelled_by(race.cancelled):
                self._pre_bind(writer)
        except BindingError:
            if not race.cancelled.is_set():
                raise
        if reason := race.end():
            del steps[before:]  # An error among them only says that a wait was cut short.
            self.note("PreBind", "", f"rejected: {reason}")
            raise BindingError(reason, errored=True)

    def _note_done(self, point: str, plugin: Plugin) -> None:
        if self.is_involved(plugin):
            self.note(point, plugin.name, "done")

    def _bind(self, writer: ClusterWriter, extenders: Sequence[Extender]) -> str:
        cycle = self.attempt.cycle
        for extender in extenders:
            if extender.config.bind_verb and extender.is_interested(cycle.pod):
                self._run("Bind", extender.name, _bind_through, extender, cycle.pod, self.node)
                return extender.name
        for plugin in self.attempt.profile.binds:
            if self._run("Bind", plugin.name, plugin.bind, cycle, self.node, writer):
                return plugin.name
        self.note("Bind", "", "error: no plugin bound the pod")
        raise BindingError("no plugin bound the pod", errored=True)

    def _run(self, point: str, plugin: str, hook: Callable[..., R], *args: Any) -> R:
        try:
            answer = call_plugin(point, plugin, hook, *args)
            if answer is not None or point in _RETURN_TYPES:
                check_return(point, plugin, answer, _RETURN_TYPES.get(point))
        except Rejected as no:
            self.attempt.cycle.lap(point)
            self.note(point, plugin, f"rejected: {no.detail}")
            raise BindingError(no.reason) from None
        except SchedulingError as error:
            self.attempt.cycle.lap(point)
            self.note(point, plugin, f"error: {error}")
            raise BindingError(str(error), errored=True) from None
        return answer


def _bind_through(extender: Extender, pod: Pod, node: str) -> bool:
    extender.bind(pod, node)
    return True
