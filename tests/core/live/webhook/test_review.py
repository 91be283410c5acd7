import base64
import json

import pytest

from scheduler_core.live.webhook.review import review_response
from tests.support.build import pod


def patch_for(obj, operation="CREATE"):
    review = {"request": {"uid": "1", "operation": operation, "object": obj}}
    response = json.loads(review_response(json.dumps(review).encode(), "ours"))["response"]
    assert (response["uid"], response["allowed"]) == ("1", True)
    return json.loads(base64.b64decode(response.get("patch", "W10=")))


def test_only_a_new_pod_is_changed():
    assert patch_for(pod("web"))[0]["value"] == "ours"
    assert patch_for(pod("web"), "UPDATE") == patch_for(pod("web") | {"kind": "Job"}) == []
    assert patch_for(None) == patch_for({"kind": "Pod"}) == []


@pytest.mark.parametrize(
    "body", [b"", b"{}", b"[" * 100_000, b'{"request": {"uid": "\xff"}}'], ids=len
)
def test_what_is_no_review(body):
    with pytest.raises(ValueError, match="not an AdmissionReview"):
        review_response(body, "ours")
