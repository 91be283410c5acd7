"""Read decisions out of kube-scheduler's JSON log, which at -v=10 holds every score."""

import collections
import itertools
import json
import queue
import threading
from collections.abc import Iterable, Iterator

from tests.conformance.extender import REFUSAL
from tests.conformance.recording import Answer, key
from tests.support.cluster.api import Object

PLUGIN_SCORE = "Plugin scored node for pod"
EXTENDER_SCORE = "Extender scored node for pod"
TOTAL = "Calculated node's final score for pod"
VICTIM = "Preemptor Pod preempted victim Pod"
NO_FIT = "Unable to schedule pod; no fit; waiting"
ERROR = "Error scheduling pod; retrying"
HELD = "Status after running PreEnqueue plugin"
MOVED = "Pod moved to an internal scheduling queue"
PLACED = "Add event for scheduled pod"
READY = "Handlers synced"
MESSAGES = (PLUGIN_SCORE, EXTENDER_SCORE, TOTAL, VICTIM, NO_FIT, ERROR, HELD, MOVED, PLACED, READY)
WANTED = {message.encode() for message in MESSAGES}
# Plugins at these points log the node that was chosen.
AFTER_CHOICE = (b"Reserve.", b"PreBind.", b"Bind.")
# An extender scores out of 10, and a plugin out of 100.
EXTENDER_SCALE = 10
SILENCE_SECONDS = 120


def _peek(line: bytes, field: bytes) -> bytes:
    return line[:300].partition(b'"%s":"' % field)[2].partition(b'"')[0]


def _chosen_node(attempt: dict[str, list[Object]], error: str) -> str | None:
    if error.startswith(REFUSAL):
        return error.removeprefix(REFUSAL)
    for entry in itertools.chain(*attempt.values()):
        if entry.get("logger", "").encode().startswith(AFTER_CHOICE) and "node" in entry:
            return entry["node"]["name"] if isinstance(entry["node"], dict) else entry["node"]
    if error.startswith(("running PreBind", "running Bind")):
        raise RuntimeError(f"the log names no node before: {error}")
    return None


class SchedulerLog:
    def __init__(self, lines: Iterable[bytes], extender_weights: dict[str, int]) -> None:
        self._weights = extender_weights
        self._entries: queue.Queue[Object | None] = queue.Queue()
        self._tail: collections.deque[bytes] = collections.deque(maxlen=5)
        self._reader = threading.Thread(target=self._read, args=(lines,), daemon=True)
        self._reader.start()

    def _read(self, lines: Iterable[bytes]) -> None:
        try:
            for line in lines:
                self._tail.append(line)
                # Most lines are dumps of API calls, which are not worth parsing.
                if _peek(line, b"msg") in WANTED or _peek(line, b"logger").startswith(AFTER_CHOICE):
                    self._entries.put(json.loads(line))
        finally:
            self._entries.put(None)

    def join(self) -> None:
        """Wait for the end of the log, once the scheduler has been stopped."""
        self._reader.join()

    def _follow(self, awaited: str) -> Iterator[Object]:
        try:
            while entry := self._entries.get(timeout=SILENCE_SECONDS):
                yield entry
        except queue.Empty:
            raise RuntimeError(f"kube-scheduler said nothing about {awaited}") from None
        tail = b"".join(self._tail).decode(errors="replace")
        raise RuntimeError(f"kube-scheduler exited:\n{tail[-2000:]}")

    def wait_until_ready(self) -> None:
        next(entry for entry in self._follow("being ready") if entry["msg"] == READY)

    def wait_until_placed(self, pod: str) -> None:
        next(e for e in self._follow(pod) if e["msg"] == PLACED and key(e["pod"]) == pod)

    def answer(self, pod: str, marker: str) -> Answer:
        """Follow one pod to the end of its first attempt.

        It is gated if it has not been queued by the time the pod `marker` is held back.
        """
        attempt: dict[str, list[Object]] = collections.defaultdict(list)
        entries = self._follow(pod)
        while True:
            entry = next(entries)
            subject = entry.get("preemptor") or entry.get("pod")
            name = key(subject) if isinstance(subject, dict) else None
            if name == marker and entry["msg"] == HELD:
                if not any(move["queue"] == "Active" for move in attempt[MOVED]):
                    return Answer("gated")
            elif name == pod:
                attempt[entry["msg"]].append(entry)
                if entry["msg"] in (NO_FIT, ERROR):
                    return self._conclude(attempt, entry)

    def _conclude(self, attempt: dict[str, list[Object]], last: Object) -> Answer:
        if node := _chosen_node(attempt, last["err"]):  # the error is the binding being denied
            scores = self._scores(attempt)
            return Answer("fits", sorted(scores) or [node], scores)
        if victims := attempt[VICTIM]:
            names = sorted(key(entry["victim"]) for entry in victims)
            preemption = {"node": victims[0]["node"], "victims": names}
            return Answer("preempts", message=last["err"], preemption=preemption)
        return Answer("error" if last["msg"] == ERROR else "unschedulable", message=last["err"])

    def _scores(self, attempt: dict[str, list[Object]]) -> dict[str, dict[str, int]]:
        scores: dict[str, dict[str, int]] = {entry["node"]: {} for entry in attempt[TOTAL]}
        for entry in attempt[PLUGIN_SCORE]:
            scores[entry["node"]][entry["plugin"]] = entry["score"]
        for entry in attempt[EXTENDER_SCORE]:
            url = entry["extender"]
            weighted = entry["score"] * self._weights[url] * EXTENDER_SCALE
            scores[entry["node"]][f"Extender {url}"] = weighted
        for entry in attempt[TOTAL]:
            if sum(scores[entry["node"]].values()) != entry["score"]:
                raise RuntimeError(f"the scores read do not add up to the total in {entry}")
        return scores
