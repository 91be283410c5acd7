"""Starts a workload's controller when something happens to it, and runs those that have work."""

from collections.abc import Callable
from datetime import datetime, timedelta

from scheduler_core.controllers.api_server import ADMISSION_KINDS, ApiServer
from scheduler_core.controllers.argo_rollout import RolloutController
from scheduler_core.controllers.controller import Controller
from scheduler_core.controllers.daemonset import DaemonSetController
from scheduler_core.controllers.deployment import (
    DeploymentController,
    is_rolling_out,
)
from scheduler_core.controllers.job import JobController
from scheduler_core.controllers.replicaset import ReplicaSetController
from scheduler_core.controllers.statefulset import StatefulSetController
from scheduler_core.controllers.workload import WorkloadController
from scheduler_core.model.pod import Pod
from scheduler_core.model.policy import ResourceQuota
from scheduler_core.model.workloads import WorkloadKey, is_built_in, workload_key
from scheduler_core.state import Change, Put
from scheduler_core.state.objects import owner_of

_BY_KIND: dict[str, type[WorkloadController]] = {
    "Deployment": DeploymentController,
    "Rollout": RolloutController,
    "StatefulSet": StatefulSetController,
    "DaemonSet": DaemonSetController,
    "Job": JobController,
}
# One for one is wrong for these: names, nodes or failures decide what comes back.
_NEVER_PLAIN = ("StatefulSet", "DaemonSet", "Job")
# Longer than any pod takes to start or stop here.
_BACK_OFF = timedelta(seconds=1)


class ControllerManager:
    def __init__(self, api: ApiServer, at: Callable[[datetime, Callable[[], None]], None]) -> None:
        self._api, self._at = api, at
        self.resumes_rollouts = False
        """Whether a rollout that was under way goes on, once one of its pods is touched."""
        self.running: dict[WorkloadKey, Controller] = {}
        self.stirred: set[WorkloadKey] = set()
        """Those whose pods or spec may have changed. Whoever reads it clears it."""
        self._due: dict[WorkloadKey, None] = {}
        self._refused: dict[WorkloadKey, None] = {}
        self._retries_due: dict[WorkloadKey, datetime] = {}
        self._owners: dict[str, WorkloadKey] = {}
        """By pod key, since a deletion does not say whose pod it was."""
        self._counts_pods = False
        """Whether a full controller has started. A plain one needs no news of its pods."""
        api.watchers.append(self._observe)

    def of_pod(self, pod: Pod) -> Controller:
        """Call it before the pod changes, so that its controller has seen it as it was."""
        key = workload_key(pod)
        if key not in self.running:
            if is_built_in(pod) and self.needs_full_controller(key):
                resumes = self.resumes_rollouts and self._may_be_under_way(key)
                controller = self.of(key)
                if resumes:
                    controller.follow()
            else:
                self.running[key] = Controller(self._api, key)
        self.wake(key)
        return self.running[key]

    def needs_full_controller(self, key: WorkloadKey) -> bool:
        """Whether a built-in workload may do anything but replace its pods one for one."""
        return key.kind in _NEVER_PLAIN or (self.resumes_rollouts and self._may_be_under_way(key))

    def of(self, key: WorkloadKey) -> WorkloadController:
        """The workload's full controller, which is woken."""
        found = self.running.get(key)
        if not isinstance(found, WorkloadController):
            plain, found = found, self.detached(key)
            found.vacancies = plain.vacancies if plain else []
            self.running[key], self._counts_pods = found, True
            self._owners.update(dict.fromkeys(found.pods, key))
            self._api.catch_up_with(list(found.pods.values()))
        self.wake(key)
        return found

    def detached(self, key: WorkloadKey) -> WorkloadController:
        """A controller that hears of nothing, and does only what it is asked."""
        return _BY_KIND.get(key.kind, ReplicaSetController)(self._api, key)

    def reset(self) -> None:
        """Forgets every controller, for when the state has been rolled back."""
        self.running, self._due, self._refused, self._owners = {}, {}, {}, {}

    def recount(self, pod: Pod) -> None:
        """The pod's node has changed, and with that perhaps whether the pod is Ready."""
        self._observe(Put(pod))

    def unreplaced_of(self, key: WorkloadKey) -> int:
        return len(self.running[key].unreplaced()) if key in self.running else 0

    def wake(self, key: WorkloadKey) -> None:
        self._due[key] = None
        self.stirred.add(key)

    def sync(self, most: int | None = None) -> bool:
        """Lets each controller that has work, or only some, take one step. False if none had."""
        due = self._api.in_any_order(list(self._due))[:most]
        self.stirred.update(due)
        for key in due:
            del self._due[key]
            controller = self.running[key]
            if controller.sync():
                self.wake(key)
            if controller.refusal:
                self._refused[key] = None
        return bool(due)

    def _may_be_under_way(self, key: WorkloadKey) -> bool:
        state = self._api.state
        owner = owner_of(state.objects, key)
        if owner is None or not owner.metadata.served:
            return False
        if key.kind == "Deployment":
            return is_rolling_out(state, key)
        return key.kind == "StatefulSet"

    def _observe(self, change: Change) -> None:
        if change.kind is Pod:
            if not self._counts_pods:
                return
            pod = change.obj if isinstance(change, Put) and isinstance(change.obj, Pod) else None
            key = workload_key(pod) if pod else self._owners.pop(change.key, None)
            if key and (controller := self.running.get(key)):
                self.stirred.add(key)
                if pod:
                    self._owners[change.key] = key
                if controller.observe(change.key, pod):
                    self.wake(key)
        elif self._refused and change.kind in (ResourceQuota, *ADMISSION_KINDS):
            self._due.update(self._refused)
            self._retries_due |= dict.fromkeys(self._refused, self._api.now + _BACK_OFF)
            self._at(self._api.now + _BACK_OFF, self._retry)
            self._refused = {}

    def _retry(self) -> None:
        for key in [key for key, due in self._retries_due.items() if due <= self._api.now]:
            del self._retries_due[key]
            if controller := self.running.get(key):
                controller.retry()
                self.wake(key)
