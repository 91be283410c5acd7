"""Single sign-on, against a provider on loopback."""

import io
import json
from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import pytest
import requests
from django.contrib.auth.models import User
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, call_command
from django.test import Client
from django.utils import timezone
from joserfc.jwk import RSAKey

from kscheduler_ui.accounts import provider
from kscheduler_ui.accounts.links import first_start_token
from kscheduler_ui.accounts.models import Identity
from kscheduler_ui.accounts.tokens import make_token, user_of_token
from kscheduler_ui.common.roles import role_of
from tests.support.cluster.control_plane import free_port
from tests.support.dashboard.oidc_provider import CLIENT_ID, CLIENT_SECRET, provider_running
from tests.support.dashboard.pages import text

VARIABLES = {
    "CLIENT_ID": CLIENT_ID,
    "CLIENT_SECRET": CLIENT_SECRET,
    "VIEWER_GROUPS": "staff",
    "OPERATOR_GROUPS": "On call, sre",
    "ADMIN_GROUPS": "platform",
}


@pytest.fixture(scope="module")
def idp():
    with provider_running() as running:
        yield running


@pytest.fixture
def issuer(idp):
    return idp.issuer


@pytest.fixture(autouse=True)
def configure(issuer, monkeypatch, settings):
    def configure(**changes):
        for name, value in (VARIABLES | {"ISSUER": issuer} | changes).items():
            monkeypatch.setenv(f"KSCHEDULER_OIDC_{name}", value)
        settings.OIDC = provider.from_environment()

    configure()
    return configure


def way_back(client, subject, form=None, to="/snapshots/", change=("", ""), **claims):
    """Goes to the provider as a browser would, and returns where that sends it."""
    there = client.get("/accounts/oidc/", {"next": to})["Location"].replace(*change)
    assert parse_qs(urlsplit(there).query)["code_challenge_method"] == ["S256"]
    fields = form or {"sub": subject, "claims": json.dumps(claims)}
    return requests.post(there, fields, allow_redirects=False, timeout=60).headers["Location"]


def sign_in(subject="ada", client=None, **claims):
    client = client or Client()
    return client.get(way_back(client, subject, **claims))


@pytest.mark.parametrize(
    ("groups", "role"),
    [
        (["staff"], "viewer"),
        (["staff", "On call"], "operator"),
        (["platform", "other", "staff"], "admin"),
        ("sre", "operator"),
    ],
)
def test_the_best_group_gives_the_role(groups, role):
    response = sign_in(groups=groups, preferred_username="ada")
    assert response["Location"] == "/snapshots/"
    assert "one-time link" not in text(response.client.get("/snapshots/"))
    assert str(role_of(User.objects.get(username="ada"))) == role
    assert response.client.session.get_expiry_age() <= 12 * 3600


@pytest.mark.parametrize("groups", [[], ["Platform"], "platform-x", {"platform": 1}, None])
def test_without_a_group_there_is_no_account(groups):
    assert "None of your groups" in text(sign_in(groups=groups), 403)
    assert not User.objects.exists()


def test_a_star_lets_everybody_in_and_the_claim_can_be_chosen(configure):
    configure(VIEWER_GROUPS="*", GROUPS_CLAIM="roles")
    sign_in("a", groups=["platform"])
    sign_in("b", roles=["sre"])
    assert [str(role_of(user)) for user in User.objects.order_by("pk")] == ["viewer", "operator"]


def test_each_sign_in_follows_the_groups_down_to_nothing():
    first = sign_in(groups=["platform"]).client
    token = make_token(User.objects.get(), "ci")
    assert first.get("/audit/").status_code == 200
    sign_in(groups=["staff"], preferred_username="renamed")
    assert first.get("/audit/").status_code == 403
    assert user_of_token(token) == User.objects.get()
    sign_in(groups=[])
    assert first.get("/snapshots/").status_code == 302
    assert user_of_token(token) is None


def test_a_claimed_name_does_not_lead_to_its_account(signed_in):
    signed_in("admin")
    client = sign_in(groups=["staff"], preferred_username="admin").client
    assert client.get("/audit/").status_code == 403
    assert Identity.objects.get().user.username == "admin-2"


def test_there_is_no_way_in_behind_the_provider_s_back():
    client = sign_in(groups=["staff"]).client
    client.post(
        "/accounts/password/", {"new_password1": "a long one", "new_password2": "a long one"}
    )
    user, out = User.objects.get(), io.StringIO()
    assert not user.has_usable_password()
    call_command("account", "ada", stdout=out)
    assert "/link/" not in out.getvalue()
    with pytest.raises(CommandError, match="groups give the role"):
        call_command("account", "ada", "--role", "admin")
    assert first_start_token() == ""

    token = make_token(user, "ci")
    User.objects.update(last_login=timezone.now() - timedelta(days=31))
    assert user_of_token(token) is None
    call_command("account", "ada", "--disable", stdout=out)
    assert "disabled" in text(sign_in(groups=["staff"]), 403)


def test_an_answer_counts_once_and_only_in_the_browser_that_asked(client):
    address = way_back(client, "ada", groups=["staff"])
    assert Client().get(address).status_code == 400
    assert client.get(address).status_code == 302
    client.post("/accounts/sign-out/")
    assert client.get(address).status_code == 400


def test_a_token_for_another_request_or_from_another_issuer_is_refused(configure, issuer):
    assert sign_in(groups=["staff"], change=("nonce=", "nonce=x")).status_code == 400
    configure(ISSUER=f"{issuer}/")
    assert sign_in(groups=["staff"]).status_code == 400
    assert not User.objects.exists()


@pytest.mark.parametrize("forged", ["audience", "signing_key"])
def test_a_forged_token_is_refused(forged, idp, monkeypatch):
    others = {"audience": "another client", "signing_key": RSAKey.generate_key(2048)}
    monkeypatch.setattr(idp, forged, others[forged])
    assert "did not confirm" in text(sign_in(groups=["staff"]), 400)


def test_declining_at_the_provider():
    assert "did not confirm" in text(sign_in(form={"action": "deny"}), 400)


@pytest.mark.parametrize("to", ["//evil.example/", "https://evil.example/", "/\\evil.example", "x"])
def test_it_leads_on_only_within_the_site(to):
    assert sign_in(groups=["staff"], to=to)["Location"] == "/"


def test_local_accounts_work_while_the_provider_is_away(configure, client, viewer):
    configure(ISSUER=f"http://127.0.0.1:{free_port()}")
    assert "single sign-on" in text(client.get("/accounts/sign-in/"))
    assert "cannot be reached" in text(client.get("/accounts/oidc/"), 502)
    client.post("/accounts/sign-in/", {"username": "viewer", "password": "a long password"})
    assert client.session.get_expiry_age() > 86400


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"ISSUER": "http://sso.example"}, "https://"),
        ({"CLIENT_SECRET": ""}, "CLIENT_SECRET"),
        ({f"{role}_GROUPS": " , " for role in ("VIEWER", "OPERATOR", "ADMIN")}, "nobody could"),
    ],
)
def test_bad_settings_are_named(configure, changes, named):
    with pytest.raises(ImproperlyConfigured, match=named):
        configure(**changes)


@pytest.mark.parametrize("overage", [{"_claim_names": {"groups": "src1"}}, {"hasgroups": True}])
def test_too_many_groups_are_not_taken_for_none(overage):
    first = sign_in(groups=["platform"]).client
    token = make_token(User.objects.get(), "ci")
    assert "so many groups" in text(sign_in(**overage), 403)
    assert user_of_token(token) == User.objects.get()
    assert first.get("/audit/").status_code == 200


def test_too_many_groups_still_give_the_role_that_everybody_has(configure):
    configure(VIEWER_GROUPS="*")
    client = sign_in(hasgroups=True).client
    assert [client.get(path).status_code for path in ("/snapshots/", "/audit/")] == [200, 403]


def test_without_the_claim_tokens_rest_and_are_not_deleted():
    first = sign_in(groups=["platform"]).client
    token = make_token(User.objects.get(), "ci")
    assert sign_in().status_code == 403
    assert (user_of_token(token), first.get("/audit/").status_code) == (None, 302)
    sign_in(groups=["platform"])
    assert user_of_token(token) == User.objects.get()


@pytest.mark.parametrize(
    ("claim", "named", "claims"),
    [
        ("groups", '["CN=ops,DC=corp"]', {"groups": ["CN=ops,DC=corp"]}),
        ("groups", "[eu] ops, other", {"groups": ["[eu] ops"]}),
        ("realm_access.roles", "ops", {"realm_access": {"roles": ["ops"]}}),
        ("access.my.app.roles", "ops", {"access": {"my": {}, "my.app": {"roles": ["ops"]}}}),
        ("https://corp.example/roles", "ops", {"https://corp.example/roles": ["ops"]}),
    ],
)
def test_commas_in_names_and_nested_claims(configure, claim, named, claims):
    configure(GROUPS_CLAIM=claim, ADMIN_GROUPS=named)
    assert sign_in(**claims).client.get("/audit/").status_code == 200
