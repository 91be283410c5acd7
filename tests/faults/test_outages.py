"""The deployed shape in live mode, under load, with one part after another killed and started."""

import re
import signal
import subprocess
from contextlib import ExitStack
from types import SimpleNamespace

import psycopg
import pytest
from playwright.sync_api import expect

from tests.support.build import node, pod
from tests.support.cluster.load import gaps, load_on, recorded_once
from tests.support.cluster.rbac import kubeconfig_for
from tests.support.dashboard.stack import Stack
from tests.support.dashboard.visitor import Visitor
from tests.support.manifests import manifest
from tests.support.programs import program
from tests.support.waiting import eventually

pytestmark = pytest.mark.full

ROLES = ("web-1", "worker-1", "engine-1", "beat")
HOME = "/clusters/prod/"


@pytest.fixture(scope="module")
def site(module_api, tmp_path_factory):
    folder = tmp_path_factory.mktemp("outages")
    module_api.create_all([node(f"n{number}") for number in range(40)])
    flags = "--kubeconfig", str(kubeconfig_for(module_api, "live"))
    with ExitStack() as cleanup:
        stack = Stack(folder, cleanup)
        stack.run("secrets")
        stack.start("postgres")
        stack.start("redis")
        stack.wait_for("postgres", "redis")
        said = stack.run("migrate", "kscheduler", "role", "migrate", "--name", "prod", *flags)
        for name in ROLES:
            stack.start(name)
        stack.wait_for(*ROLES)
        url = stack.containers["web-1"].url
        visitor = Visitor(url, url + re.search(r"/accounts/link/\S+", said)[0])
        visitor.go_live("prod")
        load = cleanup.enter_context(load_on(module_api))
        yield SimpleNamespace(
            api=module_api, stack=stack, visitor=visitor, load=load, folder=folder
        )


@pytest.fixture
def watching(site, page):
    """A page that stays open throughout, and is never reloaded by hand."""
    cookies = site.visitor.session.cookies.items()
    page.context.add_cookies([{"name": n, "value": v, "url": site.visitor.url} for n, v in cookies])
    page.goto(site.visitor.url + HOME)
    expect(page.locator("#presence")).to_contain_text("Live: scheduling")
    yield page
    expect(page.locator("#presence")).to_contain_text("Live: scheduling", timeout=90_000)
    expect(page.locator("#troubles")).to_be_empty(timeout=90_000)
    print(site.stack.logs()[-6000:])


def is_done(site, pk):
    run = site.visitor.result(pk)
    print(run["verdict"])
    return run["state"] == "done"


def test_redis(site, watching):
    stack, visitor, before = site.stack, site.visitor, gaps(site.visitor)
    stack.kill("redis")
    expect(watching.locator("#troubles")).to_contain_text("Redis cannot be reached")
    recorded_once(visitor, site.load.goes_on(20))
    accepted = visitor.start_run("prod", "scenario", {"steps": [{"drain": "n1"}]})
    stack.start("redis")
    assert is_done(site, accepted)
    assert gaps(visitor) == before


@pytest.mark.parametrize("how", ["crashes", "freezes"])
def test_postgresql(site, watching, how):
    stack, visitor, before = site.stack, site.visitor, gaps(site.visitor)
    accepted = visitor.start_run("prod", "resilience", {})
    if how == "freezes":
        with stack.frozen("postgres"):
            meanwhile = site.load.goes_on(50)
    else:
        stack.kill("postgres", signal.SIGQUIT)  # No checkpoint, so it recovers from its log.
        expect(watching.locator("#presence")).to_contain_text("The database is down")
        for path in (HOME, "/api/v1/clusters"):
            answer = visitor.get(path)
            assert (answer.status_code, "database cannot be reached" in answer.text) == (503, True)
        assert [visitor.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        # Longer than an engine may be silent before it is taken for dead.
        meanwhile = site.load.goes_on(100)
        stack.start("postgres")
    eventually(visitor.state, 120, 0.3)
    recorded_once(visitor, meanwhile | site.load.goes_on())
    assert is_done(site, accepted)
    assert gaps(visitor) == before


def test_a_worker(site, watching):
    stack, visitor = site.stack, site.visitor
    nodes = {"addNodes": {"like": "n1", "count": 200}}
    template = {"metadata": {"labels": {"app": "many"}}, "spec": pod("many")["spec"]}
    spec = {"replicas": 5_000, "selector": {"matchLabels": {"app": "many"}}, "template": template}
    pods = {"apply": [manifest("apps/v1", "Deployment", "many", spec=spec)]}
    accepted = visitor.start_run("prod", "scenario", {"steps": [nodes, pods]})
    eventually(lambda: visitor.api(f"runs/{accepted}")["state"] == "running")
    stack.kill("worker-1")
    expect(watching.locator("#troubles")).to_contain_text("No worker is running")
    recorded_once(visitor, site.load.goes_on())
    assert not visitor.api(f"runs/{accepted}")["finished"]
    stack.start("worker-1")
    assert is_done(site, accepted)


def test_the_engine(site, watching):
    stack, visitor, before = site.stack, site.visitor, gaps(site.visitor)
    recorded_once(visitor, earlier := site.load.goes_on())
    stack.kill("engine-1")
    expect(watching.locator("#presence")).to_contain_text("Engine not running")
    waiting = {f"default/{pod['metadata']['name']}" for pod in list(site.load.pods)[-20:]}
    stack.start("engine-1")
    recorded_once(visitor, earlier | waiting | site.load.goes_on())
    assert gaps(visitor) == before + 1


def test_the_api_server(site, watching):
    visitor = site.visitor
    site.api.stop_apiserver()
    expect(watching.locator("#presence")).to_contain_text("Disconnected")
    assert is_done(site, visitor.start_run("prod", "scenario", {"steps": [{"drain": "n1"}]}))
    site.api.start_apiserver()
    recorded_once(visitor, site.load.goes_on())
    unbound = "/api/v1/pods?fieldSelector=spec.nodeName="
    eventually(lambda: len(site.api.call("GET", unbound)["items"]) == 0)


def test_restoring(site):
    # In this order, since a database that has been restored once looks like a dump for good.
    assert "Live mode is on" in after_losing_the_fingerprint(site, restored=False)
    a_backup_taken_under_load_is_restored(site)
    assert "Live mode is off" in after_losing_the_fingerprint(site, restored=True)
    site.visitor.go_live("prod")


def a_backup_taken_under_load_is_restored(site):
    stack, visitor = site.stack, site.visitor
    recorded_once(visitor, earlier := site.load.goes_on())
    url, file = stack.secret("kscheduler/database-url"), site.folder / "kscheduler.dump"
    subprocess.run([program("pg_dump"), "--format=custom", f"--file={file}", url], check=True)
    assert site.visitor.post("/accounts/tokens/", {"name": "after the backup"}).ok
    before = gaps(visitor)
    for name in ROLES:
        stack.stop(name)
    restore = [program("pg_restore"), "--clean", "--if-exists", "--single-transaction"]
    subprocess.run([*restore, f"--dbname={url}", file], check=True)
    for name in ROLES:
        stack.start(name)
    stack.wait_for(*ROLES)
    visitor.wait_for("/audit/", "switched live mode off, as the database was restored")
    assert "Live mode is off" in visitor.get("/clusters/prod/live/").text
    visitor.go_live("prod")
    recorded_once(visitor, earlier | site.load.goes_on())
    assert "after the backup" not in visitor.get("/accounts/tokens/").text
    assert gaps(visitor) == before + 1


def after_losing_the_fingerprint(site, restored):
    stack, visitor = site.stack, site.visitor
    url, file = stack.secret("kscheduler/database-url"), site.folder / "kscheduler.dump"
    stack.stop("engine-1")
    with psycopg.connect(url) as connection:
        connection.execute("UPDATE deployed_installation SET fingerprint = ''")
    if restored:
        subprocess.run([program("pg_dump"), "-Fc", f"--file={file}", url], check=True)
        restore = [program("pg_restore"), "--clean", "--single-transaction"]
        subprocess.run([*restore, f"--dbname={url}", file], check=True)
    stack.start("engine-1")
    eventually(lambda: fingerprint_at(url))
    return visitor.get("/clusters/prod/live/").text


def fingerprint_at(url):
    with psycopg.connect(url) as connection:
        return connection.execute("SELECT fingerprint FROM deployed_installation").fetchone()[0]
