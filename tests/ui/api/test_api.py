import gzip
import json
import re
from pathlib import Path

import pytest
from django.contrib.auth.models import User
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client

from kscheduler_ui.accounts.models import ApiToken
from kscheduler_ui.accounts.tokens import make_token
from kscheduler_ui.api import schemas
from kscheduler_ui.api.urls import api
from kscheduler_ui.clusters.models import Checkpoint
from kscheduler_ui.common.roles import Role, set_role
from kscheduler_ui.runs.types import RUN_TYPES
from tests.support.build import node, pod
from tests.support.builders.autoscalers import instance_types, node_pool
from tests.support.dashboard.pages import config_file, dump_file, stored
from tests.support.dashboard.running import Running
from tests.support.dashboard.runs import work

JSON = "application/json"
DRAIN = {"cluster": "prod", "kind": "scenario", "request": {"steps": [{"drain": "n1"}]}}
OPERATIONS = [
    (method.upper(), re.sub(r"{\w+}", "1", path))
    for path, methods in api.get_openapi_schema()["paths"].items()
    for method in methods
]
WRITES = [(method, path) for method, path in OPERATIONS if method != "GET"]


@pytest.fixture
def script():
    """An operator's, with no cookies."""
    user = User.objects.create_user("ada")
    set_role(user, Role.OPERATOR)
    headers = {"Authorization": f"Bearer {make_token(user, 'ci')}"}
    return Client(enforce_csrf_checks=True, headers=headers)


@pytest.fixture
def running():
    huge = pod("huge", requests={"cpu": "900"})
    cluster = Running(node("n1"), node("n2"), pod("a"), pod("b"), huge)
    cluster.observe("a", "n1")
    cluster.observe("huge")
    cluster.observe("b", "n2")
    cluster.recorder.flush()
    return cluster


def body(response, status=200):
    assert (response.status_code, response["Content-Type"].partition(";")[0]) == (status, JSON)
    return response.json()


def refusal(response, status):
    return body(response, status)["detail"]


def conforming(data, schema):
    """For answers that are written without their schema: it must know every field."""
    schema.model_validate(data, extra="forbid")
    return data


def role_for(path):
    return "admin" if path.endswith("/instance-types") else "operator"


def test_no_operation_is_open_to_a_stranger():
    stranger = Client(enforce_csrf_checks=True)
    assert len(OPERATIONS) == 19
    for method, path in [*OPERATIONS, ("GET", "/api/v1/openapi.json")]:
        response = stranger.generic(method, path)
        assert "Authorization: Bearer" in refusal(response, 401)
        assert response["WWW-Authenticate"] == "Bearer"


def test_a_token_has_its_users_present_role(script):
    set_role(User.objects.get(), Role.VIEWER)
    assert body(script.get("/api/v1/runs")) == {"items": [], "next": None}
    for method, path in WRITES:
        assert f"needs the {role_for(path)} role" in refusal(script.generic(method, path), 403)
    User.objects.update(is_active=False)
    assert "not known" in refusal(script.get("/api/v1/runs"), 401)


def test_a_revoked_token_does_not_fall_back_on_a_session(script, operator):
    script.cookies = operator.cookies
    ApiToken.objects.all().delete()
    assert "revoked" in refusal(script.get("/api/v1/runs"), 401)


def test_a_token_opens_no_page(script):
    assert script.get("/accounts/tokens/").status_code == 302


def test_a_session_reads_and_needs_csrf_to_write(operator, viewer):
    stored(node("n1"))
    browser = Client(enforce_csrf_checks=True)
    browser.cookies = operator.cookies
    assert body(browser.get("/api/v1/clusters"))["items"][0]["slug"] == "prod"
    for method, path in WRITES:
        assert "X-CSRFToken" in refusal(browser.generic(method, path), 403)
        assert f"{role_for(path)} role" in refusal(viewer.generic(method, path), 403)
    headers = {"X-CSRFToken": str(browser.get("/api/v1/docs").context["csrf_token"])}
    assert body(browser.post("/api/v1/runs", DRAIN, JSON, headers=headers), 202)


def test_the_demo_takes_a_scripts_write_and_not_another_sites(settings):
    settings.DEMO = True
    stored(node("n1"))
    anybody = Client(enforce_csrf_checks=True)
    assert body(anybody.post("/api/v1/runs", DRAIN, JSON), 202)
    foreign = anybody.post("/api/v1/runs", DRAIN, JSON, headers={"Origin": "http://evil.example"})
    assert "X-CSRFToken" in refusal(foreign, 403)


def test_clusters(script, running):
    stored(node("n1"))
    found = body(script.get("/api/v1/clusters"))["items"]
    assert [(c["slug"], c["source"], c["state"], c["newestDecision"]) for c in found] == [
        ("demo", "demo", "connected", 3),
        ("prod", "dumps", None, 0),
    ]


@pytest.mark.parametrize(
    ("query", "numbers"),
    [
        ("", [3, 2, 1]),
        ("cluster=demo&outcome=bound", [3, 1]),
        ("node=n2", [3]),
        ("workload=huge", [2]),
        ("namespace=default&scheduler=default-scheduler&disagreed=false", [3, 2, 1]),
        ("disagreed=true", []),
        ("namespace=other", []),
        ("cluster=prod", []),
    ],
)
def test_filtering_decisions(script, running, query, numbers):
    stored(node("n1"))
    found = body(script.get(f"/api/v1/decisions?{query}"))["items"]
    assert [decision["number"] for decision in found] == numbers


@pytest.mark.parametrize("query", [{}, {"cluster": "demo"}])
def test_a_new_decision_does_not_shift_the_next_page(script, running, query):
    first = body(script.get("/api/v1/decisions", query | {"limit": 2}))
    running.put(pod("c"))
    running.observe("c", "n1")
    running.recorder.flush()
    second = body(script.get("/api/v1/decisions", query | {"limit": 1, "cursor": first["next"]}))
    assert [one["number"] for one in first["items"] + second["items"]] == [3, 2, 1]
    assert second["next"] is None


def test_a_decision_has_its_whole_trace(script, running):
    whole = conforming(body(script.get("/api/v1/decisions/demo/2")), schemas.WholeDecision)
    assert (whole["pod"], whole["problem"]) == ("default/huge", "")
    blockers = {one["name"]: one["blockers"][0] for one in whole["trace"]["nodes"]}
    assert blockers.keys() == {"n1", "n2"}
    assert blockers["n1"]["reason"] == "Insufficient cpu"
    assert "900" in blockers["n1"]["detail"]
    placed = conforming(body(script.get("/api/v1/decisions/demo/1")), schemas.WholeDecision)
    assert placed["trace"]["boundTo"] == "n1"


def test_a_node_plan_comes_down_as_node_claims(script):
    stored(instance_types(), node_pool(), pod("web"))
    plan = script.post("/api/v1/runs", {"cluster": "prod", "kind": "nodes", "request": {}}, JSON)
    address = f"{plan['Location']}/node-claims"
    assert "is not a finished node plan" in body(script.get(address), 404)["detail"]
    work()
    found = script.get(address)
    assert (found["Content-Type"], found.text.count("kind: NodeClaim")) == ("application/yaml", 1)


def test_a_snapshot_goes_up_comes_down_and_is_deleted(script):
    files = [dump_file(node("n1"), name="nodes.json"), dump_file(pod("web"), name="pods.json")]
    form = {"dump": files, "cluster": "prod", "config": config_file(percentageOfNodesToScore=7)}
    made = body(script.post("/api/v1/snapshots", form), 201)
    assert (made["cluster"], made["nodes"], made["pending"]) == ("prod", 1, 1)
    assert "percentageOfNodesToScore" in Checkpoint.objects.get().configuration.document
    address = f"/api/v1/snapshots/{made['id']}"
    assert body(script.get("/api/v1/snapshots"))["items"] == [made] == [body(script.get(address))]
    file = script.get(f"{address}/download").content
    assert len(file) == made["sizeBytes"]
    assert {item["kind"] for item in json.loads(gzip.decompress(file))["items"]} == {"Node", "Pod"}
    assert script.delete(address).status_code == 204
    assert "no such snapshot" in refusal(script.get(address), 404)
    assert not Checkpoint.objects.exists()


def test_deleting_a_followed_clusters_snapshot_spares_its_history(script, running):
    Checkpoint.objects.update(name="before the upgrade")
    assert script.delete(f"/api/v1/snapshots/{Checkpoint.objects.get().pk}").status_code == 204
    assert body(script.get("/api/v1/snapshots"))["items"] == []
    assert body(script.get("/api/v1/decisions/demo/2"))["problem"] == ""


def test_a_bad_upload_names_its_file(script):
    broken = SimpleUploadedFile("prod.json", b"{")
    assert "dump: prod.json" in refusal(script.post("/api/v1/snapshots", {"dump": broken}), 400)
    assert "dump: Field required" in refusal(script.post("/api/v1/snapshots"), 400)


def test_a_run_on_an_older_snapshot(script):
    older = stored(node("n1"), pod("web", on="n1"))
    stored(node("another"))
    started = script.post("/api/v1/runs", DRAIN | {"revision": older.revision}, JSON)
    assert (body(started, 202)["user"], started.json()["state"]) == ("ada", "queued")
    assert conforming(body(script.get(started["Location"])), schemas.WholeRun)["result"] is None
    work()
    done = conforming(body(script.get(started["Location"])), schemas.WholeRun)
    assert (done["state"], done["ok"]) == ("done", False)
    assert "default/web" in json.dumps(done["result"])
    assert body(script.post(started["Location"] + "/cancel"))["state"] == "done"


def test_every_kind_starts_with_the_request_that_the_manual_shows(script):
    stored(node("n1"))
    manual = (Path(__file__).parents[3] / "docs" / "api.md").read_text()
    examples = dict(re.findall(r"^\| `([\w-]+)` \| `({.*})` \|", manual, re.MULTILINE))
    assert examples.keys() == RUN_TYPES.keys()
    for kind, request in examples.items():
        sent = {"cluster": "prod", "kind": kind, "request": json.loads(request)}
        assert body(script.post("/api/v1/runs", sent, JSON), 202)["kind"] == kind


def test_runs_are_listed_cancelled_and_deleted(script):
    stored(node("n1"))
    first, second = (script.post("/api/v1/runs", DRAIN, JSON) for _ in range(2))
    assert body(script.post(first["Location"] + "/cancel"))["state"] == "cancelled"
    assert body(script.get("/api/v1/runs?state=queued&kind=scenario"))["items"] == [second.json()]
    assert body(script.get("/api/v1/runs?kind=replay"))["items"] == []
    assert script.delete(second["Location"]).status_code == 204
    assert [run["id"] for run in body(script.get("/api/v1/runs"))["items"]] == [first.json()["id"]]


@pytest.mark.parametrize(
    ("sent", "status", "said"),
    [
        (DRAIN | {"kind": "guess"}, 400, "kind: must be one of scenario"),
        (DRAIN | {"cluster": "test"}, 404, "no cluster called test"),
        (DRAIN | {"revision": 9}, 400, "not stored"),
        (DRAIN | {"revision": 2**70}, 400, "revision: "),
        (DRAIN | {"requests": {}}, 400, "requests: "),
        (DRAIN | {"request": {"steps": 3}}, 400, "steps"),
        ({"kind": "scenario"}, 400, "cluster: Field required"),
        ('{"cluster": "\\ud800"}', 400, "Cannot parse"),
        ('{"request": {"a": NaN}}', 400, "Cannot parse"),
        ("[]", 400, "Expected `object`"),
    ],
)
def test_a_bad_run_is_refused(script, sent, status, said):
    stored(node("n1"))
    assert said in refusal(script.post("/api/v1/runs", sent, JSON), status)


@pytest.mark.parametrize(
    ("path", "status", "said"),
    [
        ("nowhere", 404, "/api/v1/docs"),
        ("runs/7", 404, "no run 7"),
        ("runs/seven", 400, "id: "),
        ("runs/7/cancel", 405, "Method Not Allowed"),
        ("runs?cursor=x", 400, "cursor: "),
        ("runs?limit=0", 400, "limit: "),
        ("decisions?outcome=lost", 400, "outcome: "),
        ("decisions?cluster=%00", 404, "no cluster"),
        ("decisions/demo/9", 404, "no decision 9"),
    ],
)
def test_errors_are_json(script, running, path, status, said):
    assert said in refusal(script.get(f"/api/v1/{path}"), status)


def test_the_openapi_document(script):
    document = body(script.get("/api/v1/openapi.json"))
    described = document["components"]["schemas"]
    assert described["NewRun"]["properties"]["kind"]["enum"] == list(RUN_TYPES)
    assert "sizeBytes" in described["Snapshot"]["required"]
    assert set(re.findall(r"#/components/schemas/(\w+)", json.dumps(document))) <= described.keys()
