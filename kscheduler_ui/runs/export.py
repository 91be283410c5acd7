"""A run as JSON and as CSV."""

from typing import Any

import msgspec
from django.urls import reverse

from kscheduler_ui.runs.lifecycle import result_json
from kscheduler_ui.runs.models import RESULT_VERSION, Run


def summary(run: Run) -> dict[str, Any]:
    """Fields may be added here, but never changed or removed."""
    return {
        "id": run.pk,
        "kind": run.kind,
        "title": run.title,
        "cluster": run.cluster.slug,
        "revision": run.revision,
        "user": run.user,
        "state": "running" if run.state == Run.State.SPLIT else run.state,
        "percent": 100 if run.state == Run.State.DONE else run.percent,
        "created": run.created,
        "finished": run.finished,
        "verdict": run.verdict,
        "ok": run.ok,
        "url": reverse("run", args=[run.cluster.slug, run.pk]),
    }


def to_json(run: Run) -> bytes:
    """Raises InputError."""
    result = msgspec.Raw(result_json(run)) if run.state == Run.State.DONE else None
    whole = {"version": RESULT_VERSION, "request": run.request, "result": result}
    return msgspec.json.encode(summary(run) | whole)
