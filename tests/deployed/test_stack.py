"""The deployed shape, end to end. It is one test so that xdist starts the stack only once."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest
import urllib3
from playwright.sync_api import expect
from redis import Redis

from kscheduler_ui.stream.notifications import SHARED_GROUP
from tests.support.cluster.rbac import kubeconfig_for
from tests.support.dashboard.journeys import lose_a_zone, simulate_reschedule
from tests.support.dashboard.server import decisions, messages, sign_in, stream
from tests.support.dashboard.stack import CLUSTER_OVERRIDE, Stack, compose, eventually
from tests.support.programs import ROOT

WEBS, WORKERS = ("web-1", "web-2"), ("worker-1", "worker-2")
ROLES = (*WEBS, *WORKERS, "engine-1", "beat")
CHANNEL = f"kscheduler__group__{SHARED_GROUP}"


class Deployment:
    def __init__(self, stack):
        self.stack = stack
        stack.run("secrets")
        stack.start("postgres")
        stack.start("redis")
        stack.wait_for("postgres", "redis")
        self.link = re.search(r"one-time link: (\S+)", stack.run("migrate"))[1]
        assert not any(stack.is_healthy(name) for name in ("web-1", "worker-1"))
        self.started = {name: stack.start(name) for name in ROLES}
        self.webs = [self.started[name] for name in WEBS]
        token = stack.run("web-1", "kscheduler", "manage", "token", "admin", "test").strip()
        self.bearer = {"Authorization": f"Bearer {token}"}
        stack.wait_for(*ROLES)
        self.wait_until_followed("demo")

    def ask(self, path, body=None, web=0):
        url, method = f"{self.webs[web].url}/api/v1/{path}", "POST" if body else "GET"
        answer = urllib3.request(method, url, json=body, headers=self.bearer, timeout=60)
        assert answer.status in (200, 202), answer.data
        return answer.json()

    def start_run(self, kind):
        return self.ask("runs", {"cluster": "demo", "kind": kind})["id"]

    def result(self, pk):
        eventually(lambda: self.ask(f"runs/{pk}", web=1)["finished"], self.stack.logs)
        return self.ask(f"runs/{pk}")

    def sql(self, query):
        with psycopg.connect(self.stack.secret("kscheduler/database-url")) as connection:
            return connection.execute(query).fetchall()

    def wait_until_followed(self, slug):
        def states():
            return {one["slug"]: one["state"] for one in self.ask("clusters")["items"]}

        eventually(lambda: states()[slug] == "connected", self.stack.logs)


@pytest.fixture
def deployment(tmp_path):
    with ExitStack() as cleanup:
        yield Deployment(Stack(tmp_path, cleanup))


def test_the_deployed_shape(deployment, page, api):
    stack = deployment.stack
    the_demo_needs_the_login(deployment, page)
    simulate_reschedule(page, deployment.webs[0].url)
    assert any("perform_short_run" in deployment.started[name].output for name in WORKERS)
    lose_a_zone(page, deployment.webs[1].url)
    the_api_page_works_under_the_policy(page, deployment.webs[1].url)
    page.goto("about:blank")
    the_news_comes_through_redis(deployment)
    a_wide_run_is_shared_by_the_workers(deployment)
    a_crowd_shares_the_connections(deployment)
    every_role_outlasts_its_connections(deployment)
    streams_and_runs_outlast_redis(deployment)
    stack.start("engine-2")
    a_cluster_connected_later_is_followed(deployment, api)
    the_second_engine_takes_over(deployment)
    assert all(stack.is_healthy(name) for name in (*WEBS, *WORKERS, "engine-2", "beat"))
    assert {stack.stop(name) for name in (*WEBS, *WORKERS, "engine-2", "beat")} == {0}
    logs = "".join(one.output for one in deployment.started.values())
    for secret in ("postgres/password", "redis/password", "kscheduler/secret-key"):
        assert stack.secret(secret) not in logs
    awkward_text_is_stored(stack)


def the_demo_needs_the_login(deployment, page):
    page.goto(f"{deployment.webs[1].url}/clusters/demo/")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    sign_in(page, deployment.link)
    expect(page).to_have_url(f"{deployment.webs[0].url}/clusters/demo/")


def the_api_page_works_under_the_policy(page, url):
    page.goto(f"{url}/api/v1/")
    operation = page.locator("#operations-runs-start_run")
    operation.get_by_text("Start Run").click()
    operation.get_by_role("button", name="Try it out").click()
    operation.get_by_role("textbox").fill('{"cluster": "demo", "kind": "scenario"}')
    operation.get_by_role("button", name="Execute").click()
    expect(operation.locator(".live-responses-table")).to_contain_text('"user": "admin"')


def the_news_comes_through_redis(deployment):
    with Redis.from_url(deployment.stack.secret("kscheduler/redis-url")) as redis:
        with redis.pubsub(ignore_subscribe_messages=True) as news:
            news.subscribe(CHANNEL)
            both_streams_go_on(deployment)
            assert eventually(news.get_message)
        eventually(lambda: redis.pubsub_numsub(CHANNEL)[0][1] == len(WEBS))


def both_streams_go_on(deployment):
    """Each hears the same decision, which is newer than either."""
    options = {"additional_headers": deployment.bearer}
    with stream(deployment.webs[0], **options) as one, stream(deployment.webs[1], **options) as two:
        newest = max(next(messages(client, "status"))["newest"] for client in (one, two))
        heard = [next(d for d in decisions(c) if d["number"] > newest) for c in (one, two)]
    assert heard[0] == heard[1]
    assert heard[0]["number"] == newest + 1


def a_wide_run_is_shared_by_the_workers(deployment):
    pk = deployment.start_run("resilience")
    run = deployment.result(pk)
    assert run["state"] == "done", deployment.stack.logs()
    assert "eu-west-1b" in json.dumps(run["result"])
    for name in WORKERS:
        taken = re.findall(r"taking up run (\d+)", deployment.started[name].output)
        # Its parts are the only runs made since.
        assert max(map(int, taken)) > pk


def a_crowd_shares_the_connections(deployment):
    """Error pages too, which are drawn on other threads."""
    paths = ["api/v1/decisions", "api/v1/nowhere", "readyz"] * 60
    opened = "SELECT sessions FROM pg_stat_database WHERE datname = 'kscheduler'"
    [(before,)] = deployment.sql(opened)
    with urllib3.PoolManager(maxsize=60, headers=deployment.bearer) as http:

        def status(path):
            return http.request("GET", f"{deployment.webs[0].url}/{path}", retries=False).status

        with ThreadPoolExecutor(60) as crowd:
            assert list(crowd.map(status, paths)) == [200, 404, 200] * 60
    assert deployment.sql(opened)[0][0] - before < 60


def every_role_outlasts_its_connections(deployment):
    """As after a restart of PostgreSQL. The crowd has left a pool full of them."""
    others = "FROM pg_stat_activity WHERE datname = 'kscheduler' AND pid <> pg_backend_pid()"
    assert len(deployment.sql(f"SELECT pg_terminate_backend(pid, 5000) {others}")) > len(WEBS)
    assert deployment.result(deployment.start_run("scenario"))["state"] == "done"


def streams_and_runs_outlast_redis(deployment):
    deployment.stack.stop("redis")
    both_streams_go_on(deployment)
    pk = deployment.start_run("scenario")
    deployment.stack.start("redis")
    deployment.stack.wait_for("redis")
    # Spares the wait for its lost message to be noticed.
    deployment.sql(
        f"UPDATE runs_run SET touched = now() - interval '1h' WHERE id = {pk} RETURNING 1"
    )
    assert deployment.result(pk)["state"] == "done"
    the_news_comes_through_redis(deployment)


def a_cluster_connected_later_is_followed(deployment, plane):
    stack, kubeconfig = deployment.stack, str(kubeconfig_for(plane, "observe"))
    stack.services = compose(CLUSTER_OVERRIDE, KSCHEDULER_KUBECONFIG=kubeconfig)
    stack.changes["/etc/kscheduler/kubeconfig"] = kubeconfig
    assert "Observing" in stack.run("migrate")
    [slug] = [one["slug"] for one in deployment.ask("clusters")["items"] if one["source"] == "live"]
    deployment.wait_until_followed(slug)


def the_second_engine_takes_over(deployment):
    holder = (
        "SELECT holder FROM live_enginestate JOIN clusters_cluster c ON c.id = cluster_id "
        "WHERE slug = 'demo'"
    )
    deployment.stack.wait_for("engine-2")
    [(first,)] = deployment.sql(holder)
    assert deployment.stack.stop("engine-1") == 0
    eventually(lambda: deployment.sql(holder)[0][0] not in ("", first), deployment.stack.logs)
    deployment.wait_until_followed("demo")
    both_streams_go_on(deployment)


def awkward_text_is_stored(stack):
    command = [sys.executable, "-m", "pytest", "-q", "tests/ui/site/test_awkward_text.py"]
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=ROOT, env=stack.variables("web-1")
    )
    assert done.returncode == 0, done.stdout
