"""Who may do what: every route, with every method, and every socket, for each kind of visitor."""

import pytest
from asgiref.sync import async_to_sync
from asgiref.testing import ApplicationCommunicator
from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.test import Client

from kscheduler_ui.accounts.tokens import make_token
from kscheduler_ui.stream import consumers
from tests.support.dashboard import site

VISITORS = ("anonymous", "viewer", "operator", "admin")
METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")

# The least that a visitor must be. A method that is left out must be refused to all.
RULES = {
    "anonymous": {
        "GET": "sign-in link oidc oidc-callback",
        "POST": "sign-in link",
    },
    "viewer": {
        "GET": """home password tokens api-home api-docs snapshots download queue live overview pods
            nodes node pod decision fixes history compare rebalance application replay-range runs
            run-node-claims api:get_node_claims
            run run-json run-csv schedulers gangs gang tenants feed usage run-trace compare-runs
            api:openapi api:list_clusters api:list_decisions api:get_decision api:list_snapshots
            api:get_snapshot api:download_snapshot api:list_runs api:get_run api:get_pending
            instance-types download-instance-types api:get_instance_types pools api:get_pools""",
        "POST": "sign-out password tokens revoke-token",
    },
    "operator": {
        "GET": "upload delete-snapshot capacity replay delete-run scenario",
        "POST": """upload delete-snapshot capacity find-fixes save-moment rebalance untick
            stop-application replay cancel-run run-again delete-run ask-usage scenario reschedule
            accept-kind
            api:upload_snapshot api:start_run api:cancel_run""",
        "DELETE": "api:delete_snapshot api:delete_run",
    },
    "admin": {
        "GET": """audit audit-csv clusters remove-cluster live-on live-off live-settings
            rebalance-schedule apply-plan mirrored-config version-setting""",
        "POST": """clusters set-following remove-cluster live-on live-off live-settings
            rebalance-schedule apply-plan mirrored-config version-setting
            instance-types remove-instance-types api:upload_instance_types""",
        "DELETE": "api:delete_instance_types",
    },
}
# Another name for the address of api-home, which answers first.
SHADOWED = {"api:api-root"}
SOCKETS = {"stream": "/clusters/demo/stream/", None: "/anything/else/"}


def least_for(addresses):
    return {
        (addresses[name], method): VISITORS.index(visitor)
        for visitor, methods in RULES.items()
        for method, names in methods.items()
        for name in names.split()
    }


def lets_in(client, method, address, **headers):
    """Leaves no trace, so that a deletion or a sign-out does not bear on the next."""
    cookies = {name: cookie.value for name, cookie in client.cookies.items()}
    with transaction.atomic():
        response = client.generic(method, address, headers=headers)
        transaction.set_rollback(True)
    client.cookies.load(cookies)
    for name in cookies:
        client.cookies[name]["max-age"] = ""
    assert response.status_code < 500, (method, address)
    assert "default-src 'self'" in response["Content-Security-Policy"]
    sent_away = response.get("Location", "").startswith("/accounts/sign-in/?next=")
    return not sent_away and response.status_code not in (401, 403, 405)


def test_every_route_has_a_rule():
    ruled = {n for methods in RULES.values() for names in methods.values() for n in names.split()}
    assert {name for name, _ in site.routes()} == ruled | SHADOWED
    assert [route.name for route in consumers.ROUTES] == list(SOCKETS)


@pytest.mark.parametrize("visitor", VISITORS)
def test_every_route(visitor, signed_in, settings):
    settings.KUBECONFIG = "/dev/null"
    addresses, rank = site.addresses(), VISITORS.index(visitor)
    client, least = signed_in(visitor) if rank else Client(), least_for(addresses)
    token = make_token(User.objects.get(username=visitor), "test") if rank else "ksched_wrong"
    script, wrong = Client(), []
    for address in set(addresses.values()):
        for method in METHODS:
            allowed = rank >= least.get((address, method), len(VISITORS))
            if lets_in(client, method, address) != allowed:
                wrong.append((method, address, "by session"))
            # A token opens the API's operations, and no page.
            operation = any(
                n.startswith("api:") and n not in SHADOWED
                for n, a in addresses.items()
                if a == address
            )
            by_token = allowed and (operation or least[address, method] == 0)
            if lets_in(script, method, address, authorization=f"Bearer {token}") != by_token:
                wrong.append((method, address, "by token"))
    assert not wrong, str(sorted(wrong))


@async_to_sync
async def opens(path, **headers):
    listed = [(name.encode(), value.encode()) for name, value in headers.items()]
    scope = {"type": "websocket", "path": path, "query_string": b""}
    socket = ApplicationCommunicator(
        consumers.application, scope | {"headers": [(b"host", b"localhost"), *listed]}
    )
    await socket.send_input({"type": "websocket.connect"})
    answer = await socket.receive_output(30)
    await socket.send_input({"type": "websocket.disconnect", "code": 1000})
    await socket.wait(30)
    return answer["type"] == "websocket.accept"


@pytest.mark.django_db(transaction=True)
def test_every_socket(signed_in):
    site.Running(*site.LOPSIDED)
    ways_in = {"anonymous": [{}, {"authorization": "Bearer ksched_wrong"}]}
    for visitor in VISITORS[1:]:
        cookie = signed_in(visitor).cookies[settings.SESSION_COOKIE_NAME]
        token = make_token(User.objects.get(username=visitor), "test")
        ways_in[visitor] = [
            {"cookie": f"{cookie.key}={cookie.value}"},
            {"authorization": f"Bearer {token}"},
        ]
    for visitor, ways in ways_in.items():
        for name, path in SOCKETS.items():
            for headers in ways:
                assert opens(path, **headers) == bool(name and visitor != "anonymous")
                assert not opens(path, origin="http://evil.example", **headers)


def test_a_post_from_another_site_is_refused(signed_in):
    strict = Client(enforce_csrf_checks=True)
    strict.cookies = signed_in("admin").cookies
    posts = [address for address, method in least_for(site.addresses()) if method == "POST"]
    assert {strict.post(address).status_code for address in posts} == {403}
