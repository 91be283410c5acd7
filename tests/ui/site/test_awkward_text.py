"""Text that SQLite takes and PostgreSQL would not. tests/deployed runs these on PostgreSQL."""

import random

import pytest

from kscheduler_ui.decisions.models import StoredDecision
from kscheduler_ui.runs.models import Run
from tests.support.build import node, owned_by, pod
from tests.support.dashboard.pages import dump_file, stored
from tests.support.dashboard.running import Running
from tests.support.dashboard.runs import work

# It must not compress, or it would fit an index after all.
LONG = "".join(map(chr, random.Random(0).choices(range(0x20000, 0x2A000), k=2000)))


@pytest.mark.parametrize("text", ["a\0b", LONG], ids=["NUL", "long"])
def test_a_cluster_cannot_stop_its_own_recording(viewer, text):
    odd = pod("odd", meta=owned_by("Thing", text), nodeSelector={"a": "b"})
    running = Running(node("n1", taints=[{"key": "k", "value": text, "effect": "NoSchedule"}]), odd)
    for _ in range(2):
        running.observe("odd")
        assert running.recorder.flush()
    assert StoredDecision.objects.get().attempts == 2
    assert viewer.get("/clusters/demo/decisions/1/").status_code == 200


@pytest.mark.parametrize("path", ["pods/default/a%00b/", "nodes/a%00b/", "pods/default/%ED%A0%80/"])
def test_in_an_address(viewer, path):
    stored(node("n1"))
    assert viewer.get(f"/clusters/prod/{path}").status_code == 404


def test_in_an_upload(operator):
    made = operator.post("/snapshots/upload/", {"dump": dump_file(node("n1"), name="a\0b.json")})
    assert operator.get(made["Location"]).status_code == 200


@pytest.mark.parametrize("text", ["a\0b", LONG], ids=["NUL", "long"])
def test_in_a_run(operator, text):
    stored(node("n1"))
    request = {"name": text, "steps": [{"reschedule": {"pod": f"default/{text}"}}]}
    sent = {"cluster": "prod", "kind": "scenario", "request": request}
    assert operator.post("/api/v1/runs", sent, "application/json").status_code == 202
    work()
    assert Run.objects.get().state == Run.State.FAILED
    assert "default/" in Run.objects.get().verdict
