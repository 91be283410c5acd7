"""Text from a cluster stays text: in every page, CSV export and command that can be copied."""

import csv
import html
import io
import re
import subprocess
from collections import deque

from kscheduler_ui.clusters.models import Checkpoint
from kscheduler_ui.runs.models import Run
from tests.support.build import node, owned_by, pod
from tests.support.dashboard import site
from tests.support.dashboard.running import Running
from tests.support.manifests import manifest

# A formula, an attribute's end, an element, and what a shell would run in or out of quotes.
NASTY = "=\"'><img src=x>$(touch x)`touch x`;touch x;"
SERVED = {"resourceVersion": "1"}
_PAGES_PER_ROUTE = 6


def cluster():
    labels = {"topology.kubernetes.io/zone": NASTY, "pool": NASTY, "app": NASTY}
    taint = {"key": NASTY, "value": NASTY, "effect": "NoSchedule"}
    nodes = [node(NASTY, labels=labels), node("n2", labels=labels, taints=[taint], cpu="16")]
    for each in nodes:
        each["metadata"] |= SERVED
    said = {"type": "PodScheduled", "status": "False", "reason": NASTY, "message": NASTY}
    meta = SERVED | owned_by("StatefulSet", NASTY)
    containers = [{"name": NASTY, "image": NASTY, "resources": {"requests": {"cpu": "6"}}}]
    template = {"metadata": {"labels": labels}, "spec": {"containers": containers}}
    spec = {"replicas": 2, "selector": {"matchLabels": labels}, "template": template}
    return [
        *nodes,
        manifest("apps/v1", "StatefulSet", NASTY, SERVED, spec=spec),
        manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", NASTY, SERVED, spec={"minMember": 2}),
        pod(NASTY, labels=labels, meta=meta, containers=containers, status={"conditions": [said]}),
        pod(f"{NASTY}1", on=NASTY, labels=labels, meta=meta | {"namespace": NASTY}),
        pod("theirs", meta=SERVED, schedulerName=NASTY, nodeSelector={NASTY: NASTY}),
    ]


def crawl(client, start):
    """Follows every link, and every part that a page loads, a few times for each route."""
    waiting, seen, visits = deque(start), set(start), {}
    while waiting:
        response = client.get(address := waiting.popleft())
        assert response.status_code < 500, address
        yield address, response
        if "html" not in response["Content-Type"]:
            continue
        for link in re.findall(r'(?:href|hx-get)="([/?][^"#]*)', response.text):
            link = html.unescape(link)
            link = address.partition("?")[0] + link if link.startswith("?") else link
            route = re.sub(r"@\d+|=[^&]*", "", link)
            if link not in seen and "/static/" not in link:
                visits[route] = visits.get(route, 0) + 1
                if visits[route] <= _PAGES_PER_ROUTE // (1 + 5 * ("?" in link)):
                    seen.add(link)
                    waiting.append(link)


def test_nasty_names_labels_and_messages(signed_in, settings, tmp_path):
    settings.KUBECONFIG = "/dev/null"
    running = Running(*cluster())
    running.observe(NASTY)
    running.recorder.flush()
    Checkpoint.objects.update(name=NASTY)
    for kind, request in {
        "scenario": {"name": NASTY, "steps": [{"drain": NASTY}]},
        "fixes": {"pod": f"default/{NASTY}"},
        "resilience": {},
        "spare": {},
        "nodes": {},
        "rebalance": {"preset": "even-load"},
    }.items():
        site.run_of(running.cluster, kind, request)
    site.lifecycle.delete(site.run_of(running.cluster, "scenario", {"name": NASTY}), NASTY)

    exports = [f"/clusters/demo/runs/{run.pk}/export.csv" for run in Run.objects.all()]
    showing, cells, commands = 0, set(), set()
    for address, response in crawl(signed_in("admin"), ["/clusters/demo/", *exports]):
        if "csv" in response["Content-Type"]:
            cells.update(cell for row in csv.reader(io.StringIO(response.text)) for cell in row)
        elif "html" in response["Content-Type"]:
            assert "<img src=x" not in response.text, address
            assert "=\"'>" not in response.text, address
            showing += "&lt;img src=x" in response.text
            commands.update(map(html.unescape, re.findall(r'data-copy="([^"]*)"', response.text)))
    assert showing > 20
    assert f"'{NASTY}" in cells
    assert [cell for cell in cells if cell.startswith(("=", "+", "@"))] == []

    nasty = [command for command in commands if "touch x" in command]
    assert nasty
    for command in nasty:
        script = f"kubectl() {{ :; }}\nkscheduler() {{ :; }}\n{command}"
        subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True)
        assert not (tmp_path / "x").exists(), command
