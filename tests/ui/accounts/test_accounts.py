import io
import re
from datetime import timedelta

import pytest
from axes.models import AccessAttempt
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command
from django.test import Client
from django.utils import timezone

from kscheduler_ui.accounts.links import first_start_token
from kscheduler_ui.accounts.models import ApiToken, SignInLink
from kscheduler_ui.accounts.tokens import user_of_token
from kscheduler_ui.audit.models import AuditEntry
from kscheduler_ui.common.roles import Role, role_of
from tests.support.dashboard.pages import text

NEW = {"new_password1": "correct horse", "new_password2": "correct horse"}


def link():
    return f"/accounts/link/{first_start_token()}/"


def sign_in(name, password, address="127.0.0.1"):
    return Client(REMOTE_ADDR=address).post(
        "/accounts/sign-in/", {"username": name, "password": password}
    )


def account(*arguments):
    out = io.StringIO()
    call_command("account", *arguments, stdout=out)
    return out.getvalue().split()[-1]


def test_the_first_link_signs_an_admin_in_once(client):
    address = link()
    assert "Set a password" in text(client.post(address, follow=True))
    assert role_of(User.objects.get()) is Role.ADMIN
    assert "no longer works" in text(Client().post(address), 410)


def test_the_link_is_not_stored():
    token = first_start_token()
    assert token not in str(list(SignInLink.objects.values()))


def test_a_link_expires(client):
    address = link()
    SignInLink.objects.update(expires=timezone.now() - timedelta(seconds=1))
    assert client.post(address).status_code == 410


def test_a_new_link_ends_the_one_before(client):
    old, new = link(), link()
    assert client.post(old).status_code == 410
    assert client.post(new).status_code == 302


def test_no_link_is_made_once_there_is_a_password(client):
    client.post(link())
    assert client.post("/accounts/password/", NEW).status_code == 302
    assert first_start_token() == ""
    assert sign_in("admin", "correct horse").status_code == 302


def test_changing_a_password_needs_the_old_one_or_a_link(viewer):
    assert "old_password" in viewer.post("/accounts/password/", NEW).context["form"].errors
    viewer.post(account("viewer"))
    assert viewer.post("/accounts/password/", NEW).status_code == 302


def test_the_account_command_gives_a_role_and_takes_access_away(client):
    client.post(account("ada", "--role", "operator"))
    assert client.get("/snapshots/upload/").status_code == 200
    account("ada", "--role", "viewer")
    assert "needs the operator role" in text(client.get("/snapshots/upload/"), 403)
    account("ada", "--disable")
    assert client.get("/snapshots/").status_code == 302


@pytest.mark.parametrize("arguments", [["two words"], ["nobody", "--disable"]])
def test_the_account_command_refuses(arguments):
    with pytest.raises(CommandError):
        account(*arguments)
    assert not User.objects.exists()


def test_an_expired_session_sends_the_whole_page_to_sign_in(client):
    response = client.get("/snapshots/", headers={"HX-Request": "true"})
    assert response.headers["HX-Redirect"] == "/accounts/sign-in/"


def test_the_demo_is_open(client, settings):
    settings.DEMO = True
    assert "No snapshots yet" in text(client.get("/", follow=True))


def token_command(*arguments):
    out = io.StringIO()
    call_command("token", *arguments, stdout=out)
    return out.getvalue().strip()


def test_a_token_is_shown_once_and_only_its_owner_can_revoke_it(viewer, operator):
    made = viewer.post("/accounts/tokens/", {"name": "pipeline"})
    token = re.search(r"ksched_\w+", text(made))[0]
    assert "no-store" in made["Cache-Control"]
    page = text(viewer.get("/accounts/tokens/"))
    assert "pipeline" in page
    assert token not in page + str(list(ApiToken.objects.values())) + str(dict(viewer.session))
    assert "already has" in text(viewer.post("/accounts/tokens/", {"name": "pipeline"}), 400)

    revoke = f"/accounts/tokens/{ApiToken.objects.get().pk}/revoke/"
    assert "pipeline" not in text(operator.post(revoke, follow=True))
    assert viewer.get(revoke).status_code == 405
    assert user_of_token(token).username == "viewer"
    viewer.post(revoke)
    assert user_of_token(token) is None


def test_the_token_command():
    account("ada")
    token = token_command("ada", "ci")
    assert token_command("ada") == "ci\tnever used"
    assert user_of_token(token).username == "ada"
    assert "last used" in token_command("ada")
    for refused in (["ada", "ci"], ["bob", "ci"], ["ada", "--revoke"], ["ada", "x", "--revoke"]):
        with pytest.raises(CommandError):
            token_command(*refused)
    token_command("ada", "ci", "--revoke")
    assert user_of_token(token) is None


def guess(name, times):
    return [sign_in(name, "a guess", f"127.0.0.{n + 1}").status_code for n in range(times)]


def test_guessing_locks_a_name_for_a_while_from_whatever_address(viewer, operator):
    assert guess("viewer", 6) == [200] * 4 + [429] * 2
    assert "Try again in 15 minutes" in text(sign_in("viewer", "a long password"), 429)
    assert sign_in("operator", "a long password").status_code == 302
    assert viewer.get("/snapshots/").status_code == 200
    assert AuditEntry.objects.filter(user="viewer", action__contains="locked out").count() == 1
    assert "a guess" not in str(list(AccessAttempt.objects.values()))

    AccessAttempt.objects.update(attempt_time=timezone.now() - timedelta(minutes=16))
    assert sign_in("viewer", "a long password").status_code == 302


def test_a_lockout_does_not_tell_whether_the_name_exists():
    assert guess("nobody", 6) == [200] * 4 + [429] * 2
    assert not AuditEntry.objects.exists()


def test_a_link_ends_a_lockout(viewer):
    guess("viewer", 5)
    assert Client().post(account("viewer")).status_code == 302
    assert sign_in("viewer", "a long password").status_code == 302


def test_what_was_stolen_stays_dead_when_the_account_is_enabled_again(viewer, operator):
    token = token_command("viewer", "ci")
    account("viewer", "--disable")
    account("viewer", "--enable")
    assert user_of_token(token) is None
    assert [each.get("/snapshots/").status_code for each in (viewer, operator)] == [302, 200]


def test_a_preview_does_not_spend_a_link():
    address, browser = link(), Client(enforce_csrf_checks=True)
    assert Client().head(address).status_code == 200
    assert "Sign in as admin" in text(browser.get(address))
    assert browser.get("/snapshots/").status_code == 302
    assert browser.post(address).status_code == 403
    browser.post(address, {"csrfmiddlewaretoken": browser.cookies["kscheduler_csrf"].value})
    assert browser.get("/snapshots/").status_code == 200
    assert Client().get(address).status_code == 410


def test_a_disabled_account_is_enabled_only_when_asked_for(viewer):
    account("viewer", "--disable")
    account("viewer", "--role", "operator")
    with pytest.raises(CommandError, match="add --enable"):
        account("viewer")
    assert sign_in("viewer", "a long password").status_code == 200
    account("viewer", "--enable")
    assert sign_in("viewer", "a long password").client.get("/snapshots/upload/").status_code == 200
    assert AuditEntry.objects.filter(action="enabled viewer").count() == 1


def test_a_stranger_cannot_lock_out_a_browser_that_has_signed_in(viewer, operator):
    def again(browser, password="a long password"):
        fields = {"username": "viewer", "password": password}
        return browser.post("/accounts/sign-in/", fields).status_code

    own, other = (sign_in(name, "a long password").client for name in ("viewer", "operator"))
    own.post("/accounts/sign-out/")
    assert guess("viewer", 6)[-1] == 429
    assert again(own) == 302
    # Neither the owner's success nor another account's cookie gives a guesser more tries.
    [ours] = [name for name in own.cookies if "known" in name]
    [other.cookies[ours]] = [c.value for name, c in other.cookies.items() if "known" in name]
    assert (again(Client()), again(other)) == (429, 429)
    assert [again(own, "a guess") for _ in range(6)] == [200] * 4 + [429] * 2


def test_a_double_click_shows_the_same_token(viewer):
    def made(response):
        return re.search(r"ksched_\w+", text(response))[0]

    shown = viewer.get("/accounts/tokens/").content.decode()
    form = dict(re.findall(r'type="hidden" name="(\w+)" value="(\w+)"', shown)) | {"name": "ci"}
    token = made(viewer.post("/accounts/tokens/", form))
    assert made(viewer.post("/accounts/tokens/", form)) == token
    assert user_of_token(token).username == "viewer"
    token_command("viewer", "ci", "--revoke")
    assert made(viewer.post("/accounts/tokens/", form)) != token
    ApiToken.objects.update(created=timezone.now() - timedelta(minutes=2))
    assert "already has" in text(viewer.post("/accounts/tokens/", form), 400)
