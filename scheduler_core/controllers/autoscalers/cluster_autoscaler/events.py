"""What cluster-autoscaler's events say that its status does not."""

import re
from datetime import datetime, timedelta

from scheduler_core.controllers.api_server import ApiServer
from scheduler_core.controllers.autoscalers.cluster_autoscaler.groups import NodeGroup
from scheduler_core.explain.startup import events_of
from scheduler_core.model.cluster_autoscaler import ConfigMap
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import span_text

# It repeats an event about every five minutes for as long as that holds.
FRESH = timedelta(minutes=15)
GROWN = re.compile(r"\{(\S+) \d+->\d+ ")
CLUSTER_LIMIT = re.compile(r"max (total nodes in cluster|cluster .{1,80}? limit) reached")
BY_EVENT = "event"
"""The key of an obstacle that only an event attests."""


class Testimony:
    """The latest event of each pod that is Pending in the input."""

    def __init__(self, api: ApiServer, groups: list[NodeGroup]) -> None:
        self._api, self._refusals = api, dict[str, str]()
        self.triggered: dict[str, dict[str, datetime]] = {}
        """By a group's ID, the pods for which it was grown, and when."""
        self.cluster_limit = ""
        """A limit on the whole cluster that has been reached, in its own words."""
        changes = [group.since for group in groups if group.since]
        for key, pod in api.before.waiting.items():
            told = [
                (event.last_seen, event.reason, event.message)
                for event in events_of(pod, api.before)
                if event.reason in ("TriggeredScaleUp", "NotTriggerScaleUp") and event.last_seen
            ]
            if not told:
                continue
            seen, reason, message = max(told)
            if reason == "TriggeredScaleUp":
                for group in GROWN.findall(message):
                    self.triggered.setdefault(group, {})[key] = seen
            elif api.now - seen < FRESH:
                if limit := CLUSTER_LIMIT.search(message):
                    self.cluster_limit = limit[0]
                # A back-off that has ended since then is no longer a reason.
                if "backoff" not in message or all(changed <= seen for changed in changes):
                    age = span_text(max((api.now - seen).total_seconds(), 0))
                    reasons = " ".join(message.partition(":")[2].split())
                    self._refusals[key] = f"{age} ago" + f" ({reasons})" * bool(reasons)
        self._outdated = bool(self._refusals) and _has_changed(api)

    def refusal(self, pod: Pod) -> str:
        """When and why it refused the pod, if nothing that it went by has changed since."""
        if self._outdated or pod.key not in self._refusals:
            return ""
        return self._refusals[pod.key] * (self._api.before.waiting[pod.key].spec == pod.spec)


def _has_changed(api: ApiServer) -> bool:
    given, now = api.before.objects, api.state.objects
    if given.version(ConfigMap) is not now.version(ConfigMap):
        return True
    return any(now.get(Node, name) is not node for name, node in given.of(Node).items())
