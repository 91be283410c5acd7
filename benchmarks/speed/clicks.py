"""From a click on "Simulate reschedule" or "Find fixes" to its answer on the page, in Chromium."""

import json
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import Page, sync_playwright

from benchmarks.speed.figures import Figure, Setup
from benchmarks.speed.helm_cluster import HelmCluster
from tests.support.dashboard.server import KSCHEDULER, Server, environment, manage, serving, sign_in
from tests.support.manifests import listing

_MAX_MS = 1000
_READING_SECONDS = 2
"""How long an operator looks at the first page."""
_STUCK = "no-such-pool-0", "pinned-0", "too-large-0"
_RESCHEDULE, _FIXES = "Simulate reschedule", "Find fixes"
# Each is on the page once the answer is, and not before.
_ANSWERS = {_RESCHEDULE: "#run a[href$='export.csv']", _FIXES: ".fixes .small a[href*='/runs/']"}


def measure(setup: Setup) -> Iterator[Figure]:
    made = HelmCluster(setup.scaled(1_000))
    dump = setup.folder.resolve() / "clicks.json"
    # A what-if tries every Pending pod too, so a backlog is much of what a click costs.
    cases = {
        "a dump": (_of_dump, ()),
        "a dump with a backlog": (_of_dump, made.pending),
        "a changing cluster with a backlog": (_followed, made.pending),
    }
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium-headless-shell")
        )
        for name, (site, backlog) in cases.items():
            dump.write_text(json.dumps(listing(*made.cluster, *backlog, *made.stuck)))
            with TemporaryDirectory() as folder, site(Path(folder), dump) as server:
                # The policy forbids Playwright's way of waiting.
                context = browser.new_context(bypass_csp=True)
                context.set_default_timeout(120_000)
                # That ends on a page that reloads itself, which could cut a later visit short.
                with context.new_page() as page:
                    sign_in(page, server.link)
                page = context.new_page()
                yield from (each.about(name) for each in _Operator(page, server.url).figures())
                context.close()


@contextmanager
def _of_dump(folder: Path, dump: Path) -> Iterator[Server]:
    with serving(folder, "-f", str(dump), "--name", "prod") as server:
        yield server


@contextmanager
def _followed(folder: Path, dump: Path) -> Iterator[Server]:
    manage(folder, "migrate")
    code = f"from benchmarks.speed.clicks_store import follow; follow({str(dump)!r})"
    command = [KSCHEDULER, "manage", "--data-dir", folder / "data", "shell", "-v0", "-c", code]
    variables = environment(PYTHONPATH=str(Path(__file__).parents[2]))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=variables, **pipes) as engine:
        engine.stdout.readline()
        with serving(folder) as server:
            yield server
        if engine.poll() is not None:
            raise RuntimeError("the cluster stopped changing")


class _Operator:
    def __init__(self, page: Page, url: str) -> None:
        self._page, self._url, self._home = page, url, f"{url}/clusters/prod/"

    def figures(self) -> Iterator[Figure]:
        first = self._click(_RESCHEDULE, "pods/team-1/w1-0/", _READING_SECONDS)
        yield Figure("first click, reschedule", first, "ms", _MAX_MS)
        first = self._click(_FIXES, f"pods/default/{_STUCK[0]}/")
        yield Figure("first click, fixes", first, "ms", _MAX_MS)
        for when, busy in (("idle", False), ("beside long runs", True)):
            for subject, button, paths in (
                ("reschedule a pod", _RESCHEDULE, [f"pods/team-{n}/w{n}-0/" for n in (2, 3)]),
                ("reschedule a node", _RESCHEDULE, ["nodes/n0/"]),
                ("fixes", _FIXES, [f"pods/default/{name}/" for name in _STUCK[1:]]),
            ):
                slowest = max(self._click(button, path, busy=busy) for path in paths)
                yield Figure(f"{when}, {subject}, slowest", slowest, "ms", _MAX_MS)

    def _click(self, button: str, path: str, reading: float = 0, *, busy: bool = False) -> float:
        page = self._page
        page.goto(self._home + path)
        control = page.get_by_role("button", name=button).or_(page.get_by_text("Search again"))
        control.wait_for()
        # An earlier search's answer would be taken for this one's.
        page.evaluate("(s) => document.querySelector(s)?.remove()", _ANSWERS[button])
        if busy:
            self._keep_the_workers_busy()
        time.sleep(reading)
        began = time.perf_counter()
        control.dispatch_event("click")
        page.wait_for_function("(s) => document.querySelector(s)", arg=_ANSWERS[button])
        return 1000 * (time.perf_counter() - began)

    def _keep_the_workers_busy(self) -> None:
        """With at least two resilience reports, of which one has begun to try its failures."""
        api, runs = self._page.request, f"{self._url}/api/v1/runs"
        [token] = (c["value"] for c in self._page.context.cookies() if c["name"].endswith("csrf"))

        def reports() -> list[dict]:
            return api.get(f"{runs}?kind=resilience").json()["items"]

        for _ in range(2 - sum(not run["finished"] for run in reports())):
            body = {"cluster": "prod", "kind": "resilience"}
            api.post(runs, data=body, headers={"X-CSRFToken": token})
        while not any(run["percent"] or run["finished"] for run in reports()):
            time.sleep(0.3)
        if failed := [run["verdict"] for run in reports() if run["state"] == "failed"]:
            raise RuntimeError(f"a resilience report failed: {failed[0]}")
