"""What holds for every route."""

import pytest
from django.core.management import call_command
from django.test import Client
from django.urls import URLResolver, get_resolver, reverse

from tests.core.build import node, pod
from tests.ui.pages import stored, text

PUBLIC = {"sign-in", "link"}
MARKUP = "<img src=x onerror=alert(1)>"


def routes(resolver=None, inherited=()):
    """Of pages. test_api.py goes through the API's."""
    for entry in (resolver or get_resolver()).url_patterns:
        parameters = [*inherited, *entry.pattern.converters]
        if not isinstance(entry, URLResolver):
            yield entry.name, parameters
        elif entry.namespace != "api":
            yield from routes(entry, parameters)


@pytest.fixture
def addresses():
    snapshot = stored(node("n1"), pod("web"))
    values = {"scope": "prod", "key": "default/web", "name": "n1", "pk": snapshot.pk}
    return {
        name: reverse(name, kwargs={key: values.get(key, 1) for key in parameters})
        for name, parameters in routes()
    }


def test_nothing_else_is_open_without_a_login(client, addresses):
    refused = {
        name
        for name, address in addresses.items()
        if client.get(address).get("Location", "").startswith("/accounts/sign-in/")
    }
    assert addresses.keys() - refused == PUBLIC


def test_a_post_from_another_site_is_refused(operator, addresses):
    strict = Client(enforce_csrf_checks=True)
    strict.cookies = operator.cookies
    assert {strict.post(address).status_code for address in addresses.values()} == {403}


def test_a_stranger_does_not_learn_the_clusters_names(client):
    stored(node("n1"), name="secret-project")
    stored(node("n1"), name="another")
    assert b"secret-project" not in client.get("/nowhere/").content


def test_markup_stays_text(viewer):
    labels = {"topology.kubernetes.io/zone": MARKUP, "pool": MARKUP}
    taint = {"key": "k", "value": MARKUP, "effect": "NoSchedule"}
    said = {"type": "PodScheduled", "status": "False", "message": MARKUP}
    served = {"resourceVersion": "1"}
    waiting = pod("web", meta=served, nodeSelector={"a": MARKUP}, status={"conditions": [said]})
    tainted = node("n1", labels=labels, taints=[taint])
    tainted["metadata"] |= served
    slug = stored(tainted, waiting, name=MARKUP).cluster.slug
    for path in ("", "pods/", "nodes/", "nodes/n1/", "pods/default/web/"):
        response = viewer.get(f"/clusters/{slug}/{path}", {"q": MARKUP, "node": MARKUP})
        assert MARKUP in text(response)
        assert MARKUP.encode() not in response.content
        assert "default-src 'self'" in response["Content-Security-Policy"]


@pytest.mark.parametrize("path", ["/healthz", "/readyz"])
def test_probes_need_no_login_and_no_known_host(client, path):
    assert client.get(path, headers={"Host": "10.1.2.3"}).content == b"ok\n"


def test_an_unknown_host_is_told_what_to_set(viewer):
    response = viewer.get("/snapshots/", headers={"Host": "evil.example"})
    assert "KSCHEDULER_ALLOWED_HOSTS" in text(response, 400)


def test_the_migrations_match_the_models():
    try:
        call_command("makemigrations", check=True, dry_run=True)
    except SystemExit:
        pytest.fail("run ./manage.py makemigrations")
