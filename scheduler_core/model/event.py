"""Events that say why a pod has not started."""

from scheduler_core.model.meta import KubeObject, ObjectReference, Time

# Other events can quote a probe's command and its output, so they are never kept.
KEPT_REASONS = frozenset(
    {
        "FailedAttachVolume",
        "FailedCreatePodSandBox",
        "FailedMount",
        "FailedScheduling",
        "NotTriggerScaleUp",
        "TriggeredScaleUp",
    }
)


class Event(KubeObject, frozen=True):
    plural = "events"
    namespaced = True

    involved_object: ObjectReference = ObjectReference()
    reason: str = ""
    message: str = ""
    last_timestamp: Time | None = None
    event_time: Time | None = None
