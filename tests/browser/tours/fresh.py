"""Of a server with a login and an empty store. Each takes a page and a `Fresh`."""

import json
import socket
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from django.template.loader import render_to_string
from playwright.sync_api import expect

from kscheduler_ui.common.service_monitor import DATABASE_DOWN
from tests.browser.tours import follow, press, run, tour, visit, visits
from tests.support.build import node, pod
from tests.support.builders.what_if import apart, budget, daemon, member, workload
from tests.support.dashboard.server import manage, serving, sign_in
from tests.support.manifests import listing, manifest


class Fresh(NamedTuple):
    url: str
    folder: Path

    def link(self, role="admin"):
        return manage(self.folder, "account", role, "--role", role).split()[-1]

    def sign_in(self, page, role="admin"):
        sign_in(page, self.link(role))

    def sql(self, statement):
        """For states that a healthy server passes through too quickly, or never."""
        with closing(sqlite3.connect(self.folder / "data/kscheduler.sqlite3")) as store, store:
            store.execute(statement)


@contextmanager
def fresh_server(folder):
    """Its one cluster and its identity provider are at a port of ours that refuses connections."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed.getsockname()[1]}"
        contexts = {
            "clusters": [{"name": "staging", "cluster": {"server": address}}],
            "users": [{"name": "me", "user": {}}],
            "contexts": [{"name": "staging", "context": {"cluster": "staging", "user": "me"}}],
        }
        (kubeconfig := folder / "kubeconfig").write_text(json.dumps(contexts))
        provider = {"ISSUER": address, "CLIENT_ID": "a", "CLIENT_SECRET": "b", "ADMIN_GROUPS": "c"}
        variables = {f"KSCHEDULER_OIDC_{name}": value for name, value in provider.items()}
        with serving(folder, KUBECONFIG=str(kubeconfig), **variables) as server:
            yield Fresh(server.url, folder)


def _choose_dump(page, fresh, name, content):
    (dump := fresh.folder / f"{name}.json").write_text(json.dumps(content))
    visit(page, f"{fresh.url}/snapshots/upload/")
    page.get_by_label("Dump").set_input_files(dump)


def _upload(page, fresh, name, *manifests):
    _choose_dump(page, fresh, name, listing(*manifests))
    with page.expect_navigation():
        press(page, "Upload")
    return f"{fresh.url}/clusters/{name}/"


@contextmanager
def _showing(page, address, markup):
    page.route(address, lambda route: route.fulfill(body=markup, content_type="text/html"))
    yield visit(page, address)
    page.unroute(address)


@tour("sign-in link oidc oidc-callback snapshots upload password tokens")
def first_visit(page, fresh):
    visit(page, fresh.url)
    page.get_by_label("Username").fill("nobody")
    page.get_by_label("Password").fill("wrong")
    with page.expect_navigation():
        press(page, "Sign in")
    yield "a refused password"
    follow(page, "single sign-on")
    yield "a provider that is down"
    page.goto(f"{fresh.url}/accounts/oidc/callback/?error=access_denied")
    yield "a provider's refusal"
    visit(page, f"{fresh.url}/accounts/link/spent/", 410)
    yield "a spent link"
    visit(page, fresh.link())
    yield "a link"
    fresh.sign_in(page)
    yield "an empty store"
    _choose_dump(page, fresh, "broken", "not a dump")
    with page.expect_navigation():
        press(page, "Upload")
    yield "a refused dump"
    yield from visits(page, fresh.url, "/accounts/password/", "/accounts/tokens/")
    page.get_by_label("Name of a new token").fill("ci")
    with page.expect_navigation():
        press(page, "Make a token")
    yield "a new token"


@tour("clusters remove-cluster audit")
def administering(page, fresh):
    fresh.sign_in(page)
    yield from visits(page, fresh.url, "/clusters/")
    press(page, "Connect")
    expect(page.get_by_role("heading", level=1)).to_contain_text("cannot be read yet")
    yield "a cluster that does not answer"
    yield from visits(page, f"{fresh.url}/clusters/staging/", "queue/", "live/on/")
    visit(page, f"{fresh.url}/clusters/")
    press(page, "Pause")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    yield "a paused cluster"
    yield from visits(page, f"{fresh.url}/clusters/staging/", "")
    visit(page, f"{fresh.url}/clusters/")
    follow(page, "Remove…")
    yield "removing a cluster"
    yield from visits(page, fresh.url, "/audit/", "/audit/?q=nothing")


@tour("delete-snapshot")
def empty_clusters(page, fresh):
    fresh.sign_in(page)
    at = _upload(page, fresh, "nodeless", pod("web"))
    yield "no nodes"
    yield from visits(page, at, "nodes/", "pods/default/web/")
    at = _upload(page, fresh, "podless", node("n1"))
    yield "no pods"
    yield from visits(page, at, "pods/", "nodes/n1/", "usage/", "gangs/", "tenants/", "decisions/")
    yield from visits(page, at, "schedulers/", "history/", "replay/", "runs/", "rebalance/")
    yield run(page, "Make a plan")
    visit(page, f"{at}scenario/")
    yield run(page, "Run the rehearsal")
    yield from visits(page, fresh.url, "/snapshots/")
    follow(page, "Delete")
    yield "deleting a snapshot"


@tour()
def rollouts(page, fresh):
    fresh.sign_in(page)
    nodes = [node(f"n{n}", labels={"pool": "general"}) for n in (1, 2)]
    pods = [member(f"web-{n}", f"n{n}", affinity=apart("web")) for n in (1, 2)]
    cache = member("cache-1", "n1", volumes=[{"name": "scratch", "emptyDir": {}}])
    idle, held = workload("idle", 0), budget("web", minAvailable=2)
    at = _upload(page, fresh, "prod", *nodes, *pods, cache, daemon("n1"), daemon("n2"), idle, held)

    def paste(*manifests):
        visit(page, f"{at}scenario/?action=apply")
        page.get_by_label("Manifests", exact=True).fill(json.dumps(listing(*manifests)))

    stalling = workload("web", 2, cpu="2", affinity=apart("web"))
    paste(stalling, workload("agent", cpu="9", kind="DaemonSet"), workload("api", 1, "0"), idle)
    yield "pasted manifests"
    run(page, "Run the rehearsal")
    expect(page.locator(".stall text").first).to_be_visible()
    yield "rollouts that stall"

    paste(manifest("db.example/v1", "Cluster", "main", spec={"instances": 3}))
    run(page, "Run the rehearsal")
    expect(page.get_by_label("Verdict")).to_contain_text("Not judged.")
    yield "a run that is not judged"
    run(page, "Accept Cluster")
    expect(page.get_by_label("Verdict")).to_contain_text("Passes.")
    yield "an accepted kind"

    visit(page, f"{at}scenario/")
    page.get_by_label("Replace a pool").check()
    page.get_by_label("Pool", exact=True).select_option("general")
    page.get_by_label("Surge").fill("0")
    yield "a pool to replace"
    run(page, "Run the rehearsal")
    expect(page.locator(".pool")).to_contain_text("Stalls at n1")
    yield "a replacement that stalls"
    page.locator(".moves tbody a").first.click()
    expect(page.get_by_text("This simulated pod replaces")).to_be_visible()
    expect(page.locator("#facts section")).to_be_visible()
    yield "a replacement's trace"
    yield from visits(page, at, "runs/")


@tour("replay-range")
def errors(page, fresh):
    fresh.sign_in(page)
    urgent = pod("urgent", requests={"cpu": "3"}, priority=10)
    at = _upload(
        page, fresh, "prod", node("n1"), pod("web", on="n1", requests={"cpu": "3"}), urgent
    )
    yield from visits(page, at, "pods/default/urgent/")
    run(page, "Simulate reschedule")
    fresh.sql("update runs_runresult set version = 99")
    visit(page, page.url, 409)
    yield "a result from a later release"
    for state in ("split", "failed", "cancelled"):
        fresh.sql(f"update runs_run set state = '{state}', done = 1, total = 3")
        visit(page, page.url)
        yield f"a run that is {state}"
    visit(page, f"{at}replay/range/", 409)
    yield "no such range"
    visit(page, f"{at}pods/default/gone/", 404)
    yield "no such pod"
    visit(page, f"{at}scenario/")
    page.context.clear_cookies()
    press(page, "Run the rehearsal")
    expect(page.get_by_role("heading", level=1)).to_have_text("The form has expired")
    yield "an expired form"
    fresh.sign_in(page, "viewer")
    visit(page, f"{at}scenario/", 403)
    yield "a viewer's refusal"
    for status in (400, 500, 503):
        markup = render_to_string(f"{status}.html", {"trouble": DATABASE_DOWN, "reading": True})
        with _showing(page, f"{at}{status}/", markup):
            yield f"error {status}"


@tour()
def loading(page, fresh):
    fresh.sign_in(page)
    pods = (pod(f"web-{n}", on=f"n{n % 200}") for n in range(20_000))
    _choose_dump(page, fresh, "large", listing(*(node(f"n{n}") for n in range(200)), *pods))
    # Its own `Refresh` would take the page away from under axe, so a copy is looked at.
    form = page.locator("form[enctype]")
    form.evaluate(
        "form => fetch('', {method: 'POST', body: new FormData(form), redirect: 'manual'})"
    )
    at = f"{fresh.url}/clusters/large/"
    answer = page.request.get(at)
    assert answer.status == 202
    assert "Imported" not in answer.text()
    with _showing(page, at, answer.text()):
        yield "a cluster being opened"
    page.goto(at)
    expect(page.get_by_role("heading", level=1)).to_have_text("No pod is waiting for a node")
    expect(page.get_by_text("Imported 200 nodes")).to_be_visible()
    yield "a large cluster"


TOURS = [first_visit, administering, empty_clusters, rollouts, errors, loading]
