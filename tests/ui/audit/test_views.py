import csv
import io

import pytest
from django.test import Client

from kscheduler_ui.accounts.models import ApiToken
from kscheduler_ui.audit.log import audit_as
from tests.support.build import node
from tests.support.dashboard.pages import dump_file, stored, text


@pytest.fixture
def admin(signed_in):
    return signed_in("admin")


def exported(client, **query):
    rows = csv.DictReader(io.StringIO(client.get("/audit/export.csv", query).text))
    return [(row["who"], row["cluster"], row["what"]) for row in rows]


def test_what_people_do_is_noted_by_page_and_by_api(admin, operator):
    assert "Nothing has been changed yet" in text(admin.get("/audit/"))
    Client().post("/accounts/sign-in/", {"username": "operator", "password": "a long password"})
    operator.post("/accounts/tokens/", {"name": "ci"})
    operator.post(f"/accounts/tokens/{ApiToken.objects.get().pk}/revoke/")
    made = operator.post("/api/v1/snapshots", {"dump": dump_file(node("n1"))}).json()
    asked = {"cluster": "prod", "kind": "spare"}
    run = operator.post("/api/v1/runs", asked, "application/json").json()
    operator.delete(f"/api/v1/runs/{run['id']}")
    operator.post(f"/snapshots/{made['id']}/delete/")
    assert exported(admin)[::-1] == [
        ("operator", "", "signed in with a password"),
        ("operator", "", "made the token ci for operator"),
        ("operator", "", "revoked the token ci of operator"),
        ("operator", "prod", f"uploaded the snapshot {made['name']}"),
        ("operator", "prod", f"deleted run {run['id']}: {run['title']}"),
        ("operator", "prod", f"deleted the snapshot {made['name']}"),
    ]


def test_searching_and_paging(admin):
    cluster = stored(node("n1")).cluster
    for number in range(60):
        audit_as("ada", f"did thing {number}", cluster if number == 7 else None)
    assert "60 entries" in text(admin.get("/audit/"))
    assert "did thing 0" in text(admin.get("/audit/", {"page": 2}))
    assert exported(admin, cluster="prod") == [("ada", "prod", "did thing 7")]
    assert exported(admin, q="ADA 59") == [("ada", "", "did thing 59")]
    assert "No entry matches" in text(admin.get("/audit/", {"q": "%"}))
