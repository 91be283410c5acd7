"""Events that say why a pod has not started, or was never created."""

import re
from datetime import datetime

from msgspec.structs import force_setattr

from scheduler_core.model.meta import Int32, KubeObject, ObjectReference, Struct, Time
from scheduler_core.model.scheduler_names import BUILT_IN_SCHEDULERS

WITHHELD = "The reason is not kept, as it may quote the pod. kubectl describe shows it."

_NAME = r"[-\w.:/]{1,253}"
_AMOUNTS = r"[-\w./]+=[\w.+-]+(?:,[-\w./]+=[\w.+-]+)*"
_LIMIT = (
    rf"(?:(?:m(?:ax|in)imum {_NAME} usage|{_NAME} max limit to request ratio) per \w+ is [\w.]+?"
    r"(?:, but (?:limit|request|provided ratio) is [\w.]*\w"
    r"|, but no (?:limit|request) is specified(?: or (?:limit|request) is 0)?"
    r"|\.\s+No (?:limit|request) is specified))"
)
# What controllers put before the API server's reason. It names a pod that was never created.
_PREFIX = re.compile(
    r"(?:\(combined from similar events\): )?"
    rf"(?:Error creating: |create (?:Pod|Claim) {_NAME} (?:for Pod {_NAME} )?in \w+ {_NAME} "
    r"failed error: )?"
    rf'(?:\w+ "(?:{_NAME})?" is forbidden: )?'
)
_KNOWN_MESSAGE = re.compile(
    "|".join(
        (
            rf"exceeded quota: {_NAME}"
            rf"(?:, requested: {_AMOUNTS}(?:, used: {_AMOUNTS}, limited: {_AMOUNTS})?)?",
            rf"failed quota: {_NAME}: must specify [-\w./,]+(?: for: [-\w,]+)?"
            r"(?:; [-\w./]+ for: [-\w,]+)*",
            rf"status unknown for quota: {_NAME}",
            "insufficient quota to match these scopes",
            rf"{_LIMIT}|\[{_LIMIT}(?:, {_LIMIT})*\]",
            rf"no PriorityClass with name {_NAME} was found",
            rf'pod rejected: RuntimeClass "{_NAME}" not found',
            rf'error looking up service account {_NAME}: serviceaccount "{_NAME}" not found',
            rf"unable to create new content in namespace {_NAME} because it is being terminated",
            "unable to validate against any security context constraint",
            rf'violates PodSecurity "{_NAME}"',
            rf'admission webhook "{_NAME}" denied the request',
            rf'Internal error occurred: failed calling webhook "{_NAME}"',
            rf"ValidatingAdmissionPolicy '{_NAME}' with binding '{_NAME}' denied request",
            rf'\w+ "(?:{_NAME})?" is invalid(?:: \[?(?:spec|metadata)(?:\.\w+|\[[0-9]+\])+)?',
        )
    ),
    re.ASCII,
)


def redact_failed_create(message: str) -> str:
    """The known form at the message's start. The rest is dropped: a webhook can write anything."""
    prefix = _PREFIX.match(message)
    found = _KNOWN_MESSAGE.match(message, prefix.end() if prefix else 0)
    return found[0] if found else WITHHELD


FAILED_CREATE = "FailedCreate"

_SCALE_UP_REASONS = frozenset({"FailedScaleUp", "NotTriggerScaleUp", "TriggeredScaleUp"})
# Schedulers use these reasons too, so only the event's source identifies Karpenter.
_KARPENTER_REASONS = frozenset({"FailedScheduling", "Nominated"})
DISRUPTION_REASONS = frozenset({"DisruptionBlocked", "Unconsolidatable"})
"""Why Karpenter leaves a node. It names objects, labels and amounts, and quotes nothing else."""
SCHEDULER_REASONS = frozenset({"FailedScheduling", "Scheduled"})

# Other events can quote a probe's command and its output, so they are never kept.
KEPT_REASONS = frozenset(
    {
        "FailedAttachVolume",
        "FailedCreatePodSandBox",
        "FailedMount",
        FAILED_CREATE,
        *_SCALE_UP_REASONS,
        *_KARPENTER_REASONS,
        *DISRUPTION_REASONS,
    }
)


class EventSource(Struct, frozen=True):
    component: str = ""


class EventSeries(Struct, frozen=True):
    count: Int32 = 0
    last_observed_time: Time | None = None


class Event(KubeObject, frozen=True):
    """An Event. The time, count and source each have a field for the old API and for the new."""

    plural = "events"
    namespaced = True

    involved_object: ObjectReference = ObjectReference()
    reason: str = ""
    message: str = ""
    last_timestamp: Time | None = None
    event_time: Time | None = None
    count: Int32 = 0
    series: EventSeries | None = None
    source: EventSource = EventSource()
    reporting_component: str = ""

    def __post_init__(self) -> None:
        if self.reason == FAILED_CREATE:
            force_setattr(self, "message", redact_failed_create(self.message))
        elif not (self.from_autoscaler or self.reason in _KARPENTER_REASONS):
            # A failed mount quotes its command line, and the reason alone is used.
            force_setattr(self, "message", "")

    @property
    def reporter(self) -> str:
        return self.reporting_component or self.source.component

    @property
    def is_kept(self) -> bool:
        if self.reason in DISRUPTION_REASONS:
            # Karpenter says the same of the node's NodeClaim.
            return self.from_autoscaler and self.involved_object.kind == "Node"
        return self.reason in KEPT_REASONS

    @property
    def is_kept_from_a_dump(self) -> bool:
        """An additional scheduler's Scheduled event may be the only sign that it exists."""
        telling = self.reason == "Scheduled" and self.reporter not in ("", *BUILT_IN_SCHEDULERS)
        return telling or self.is_kept

    @property
    def times(self) -> int:
        return max(self.series.count if self.series else 0, self.count, 1)

    @property
    def last_seen(self) -> datetime | None:
        latest = self.series.last_observed_time if self.series else None
        return latest or self.last_timestamp or self.event_time or self.metadata.creation_timestamp

    @property
    def from_autoscaler(self) -> bool:
        if self.reason in _KARPENTER_REASONS or self.reason in DISRUPTION_REASONS:
            # EKS Auto Mode runs Karpenter under a name of its own.
            return "karpenter" in self.reporter or self.reporter.startswith("eks-auto-mode")
        return self.reason in _SCALE_UP_REASONS
