"""Builds the response to an AdmissionReview. Only the pod fields below are ever decoded."""

import base64

import msgspec

from scheduler_core.model.pod import DEFAULT_SCHEDULER

ROUTED = "kscheduler/routed"


class _Metadata(msgspec.Struct):
    labels: dict[str, str] | None = None


class _Spec(msgspec.Struct, rename="camel"):
    scheduler_name: str = ""
    node_name: str = ""


class _Pod(msgspec.Struct):
    kind: str = ""
    metadata: _Metadata | None = None
    spec: _Spec | None = None


class _Request(msgspec.Struct):
    uid: str
    operation: str = ""
    object: _Pod | None = None


class _Review(msgspec.Struct):
    request: _Request


def review_response(review: bytes, scheduler: str | None) -> bytes:
    """Always allows. It patches the pod only if `scheduler` is given. Raises ValueError."""
    try:
        request = msgspec.json.decode(review, type=_Review).request
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise ValueError("this is not an AdmissionReview") from None
    response: dict[str, object] = {"uid": request.uid, "allowed": True}
    if scheduler and request.operation == "CREATE" and (patch := _patch(request.object, scheduler)):
        encoded = base64.b64encode(msgspec.json.encode(patch)).decode()
        response |= {"patchType": "JSONPatch", "patch": encoded}
    return msgspec.json.encode(
        {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
    )


def _patch(pod: _Pod | None, scheduler: str) -> list[dict[str, object]]:
    """A pod that sets nodeName, or names another scheduler, is left unchanged."""
    if not (pod and pod.kind == "Pod" and pod.metadata and pod.spec) or pod.spec.node_name:
        return []
    if pod.spec.scheduler_name not in ("", DEFAULT_SCHEDULER):
        return []
    labels = (pod.metadata.labels or {}) | {ROUTED: "true"}
    return [
        {"op": "add", "path": "/spec/schedulerName", "value": scheduler},
        {"op": "add", "path": "/metadata/labels", "value": labels},
    ]
