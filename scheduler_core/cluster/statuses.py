"""What a scheduler writes into a pod's status: conditions, and the nominated node."""

import threading
from collections import OrderedDict
from datetime import UTC, datetime
from functools import partial
from http import HTTPStatus
from typing import NamedTuple

from scheduler_core.cluster.client import (
    STRATEGIC_MERGE,
    Client,
    Manifest,
    path_of,
    until_no_conflict,
)
from scheduler_core.cluster.connection import ApiError
from scheduler_core.cluster.outbox import Outbox
from scheduler_core.model.pod import Pod

_CAPACITY = 100_000


class _Verdict(NamedTuple):
    """With no reason, it leaves the condition alone."""

    reason: str = ""
    message: str = ""
    nominated_node: str = ""


class Statuses:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._outbox = Outbox("pod statuses", client, _CAPACITY)
        self._latest: OrderedDict[str, _Verdict] = OrderedDict()
        self._lock = threading.Lock()

    def report_failure(self, pod: Pod, reason: str, message: str, nominated_node: str) -> None:
        verdict = _Verdict(reason, message, nominated_node)
        with self._lock:
            # The pod as we hold it may not show our last write yet.
            if not (verdict == _shown_by(pod) == self._latest.get(pod.metadata.uid, verdict)):
                self._post(pod, verdict)

    def clear_nomination(self, pod: Pod) -> None:
        with self._lock:
            self._post(
                pod, self._latest.get(pod.metadata.uid, _Verdict())._replace(nominated_node="")
            )

    def forget(self, pod: Pod) -> None:
        with self._lock:
            self._latest.pop(pod.metadata.uid, None)
            self._outbox.withdraw(pod.metadata.uid)

    def close(self, patience_seconds: float) -> None:
        self._outbox.close(patience_seconds)

    def mark_preempted(self, victim: Pod, preemptor: Pod) -> bool:
        """Waits for the write. False if the victim has gone already."""
        found = self._client.read(path_of(victim), victim.metadata.uid)
        if found is None:
            return False
        message = f"{preemptor.scheduler_name}: preempting to accommodate a higher priority pod"
        change = _setting(found, "DisruptionTarget", "True", "PreemptionByScheduler", message)
        # A UID cannot be changed, so the server refuses this for a pod that replaced the victim.
        self._patch(victim, {"uid": victim.metadata.uid}, change)
        return True

    def _post(self, pod: Pod, verdict: _Verdict) -> None:
        uid = pod.metadata.uid
        self._latest[uid] = verdict
        if len(self._latest) > _CAPACITY:
            self._latest.popitem(last=False)
        self._outbox.put(uid, partial(until_no_conflict, partial(self._write, pod, verdict)))

    def _write(self, pod: Pod, verdict: _Verdict) -> None:
        found = self._client.read(path_of(pod), pod.metadata.uid)
        if found is None or found["spec"].get("nodeName"):
            return
        change = {}
        if verdict.reason:
            change = _setting(found, "PodScheduled", "False", verdict.reason, verdict.message)
        if found["status"].get("nominatedNodeName", "") != verdict.nominated_node:
            change["nominatedNodeName"] = verdict.nominated_node or None
        self._patch(pod, {"resourceVersion": found["metadata"]["resourceVersion"]}, change)

    def _patch(self, pod: Pod, precondition: Manifest, change: Manifest) -> None:
        if not change:
            return
        patch = {"metadata": precondition, "status": change}
        try:
            self._client.send("PATCH", f"{path_of(pod)}/status", patch, STRATEGIC_MERGE)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise


def _shown_by(pod: Pod) -> _Verdict | None:
    condition = pod.condition("PodScheduled")
    if condition is None or condition.status != "False":
        return None
    return _Verdict(condition.reason, condition.message, pod.status.nominated_node_name)


def _setting(pod: Manifest, kind: str, status: str, reason: str, message: str) -> Manifest:
    """The patch that gives a pod this condition; empty if it has it."""
    wanted = {"type": kind, "status": status, "reason": reason, "message": message}
    old: Manifest = next((c for c in pod["status"].get("conditions", ()) if c["type"] == kind), {})
    if all(old.get(key, "") == value for key, value in wanted.items()):
        return {}
    if old.get("status") != status:
        wanted["lastTransitionTime"] = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    return {"conditions": [wanted | {"observedGeneration": pod["metadata"].get("generation")}]}
