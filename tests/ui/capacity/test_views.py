import csv
import html
import json
import re

import pytest
import yaml

from kscheduler_ui.runs import lifecycle
from kscheduler_ui.runs.models import Run
from kscheduler_ui.runs.types import run_type_named
from kscheduler_ui.runs.worker import perform
from scheduler_core import InputError
from scheduler_core.analysis.capacity.resilience import ResilienceQuestion, assess
from tests.support.build import node
from tests.support.builders.autoscalers import SIZES, instance_types, node_pool, pool_node
from tests.support.builders.capacity import apart, replica, trials_of, workload
from tests.support.builders.node_groups import pending
from tests.support.builders.scale_down import karpenter_event
from tests.support.dashboard.pages import stored, text
from tests.support.dashboard.runs import finished, work

PAGE = "/clusters/prod/capacity/"
MARKUP = "<img src=x>"
CLUSTER = [
    *(node(name, zone=name[0], labels={"pool": "main"}) for name in ("a1", "a2", "b1")),
    *(replica(f"web-{name}", name, **apart("web")) for name in ("a1", "b1")),
    replica("cron-1", "a2"),
    replica("big-1", cpu="4"),
]


@pytest.fixture
def ask(operator):
    stored(*CLUSTER)
    return lambda question, **fields: operator.post(PAGE, {"question": question, **fields})


def rehearse(client, page):
    """Presses the page's first "Rehearse this"."""
    form = r'action="([^"]*/scenario/)">.*?name="yaml" value="([^"]*)"'
    address, document = re.search(form, page.content.decode(), re.DOTALL).groups()
    return text(finished(client, client.post(address, {"yaml": html.unescape(document)})))


def csv_of(client, page):
    """Without the last column, which every kind of run has."""
    rows = csv.reader(client.get(f"{page.request['PATH_INFO']}export.csv").text.splitlines())
    return [",".join(row[:-1]) for row in rows]


def test_only_an_operator_may_ask(ask, operator, viewer):
    assert '<option value="default/web">' in operator.get(PAGE).content.decode()
    assert viewer.post(PAGE, {"question": "spare"}).status_code == 403
    assert operator.put(PAGE).status_code == 405
    assert ask("nonsense").status_code == 400
    assert not Run.objects.exists()
    assert "Rehearse this" not in text(finished(viewer, ask("spare", ignore_zones="on")))


def test_replicas(ask, operator):
    page = finished(operator, ask("replicas", workload="default/web", at_least=2))
    assert "Only 1 more replica of default/web fits, not 2." in text(page)
    assert csv_of(operator, page) == ["node,zone,pool,replicas", "a2,a,main,1"]
    manifest = """
        apiVersion: v1
        kind: Pod
        metadata: {name: new, creationTimestamp: 2025-01-01T00:00:00Z}
        spec: {containers: [{name: c, image: i, resources: {requests: {cpu: 1.5}}}]}
    """
    assert "6 replicas of default/new fit." in text(
        finished(operator, ask("replicas", manifest=manifest))
    )
    assert "did you mean default/web" in text(finished(operator, ask("replicas", workload="wbe")))


def test_a_node_plan_and_its_rehearsal(ask, operator):
    shapes = f"- {{name: '{MARKUP}', price: 0.25, allocatable: {{cpu: 4, memory: 8Gi}}}}"
    page = finished(operator, ask("nodes", shapes=shapes))
    assert "Add 1 node, at a cost of 0.25, to place 1 Pending pod." in text(page)
    assert MARKUP in text(page)
    assert MARKUP.encode() not in page.content
    assert "1 Pending pod would be placed" in rehearse(operator, page)
    page = finished(operator, ask("nodes", prices="main: 2"))
    assert csv_of(operator, page)[1] == "main/4cpu-8Gi,a,1,2.0,2.0,a1,,,,"
    assert "NodeClaims" not in text(page)
    refused = operator.get(f"{page.request['PATH_INFO']}node-claims.yaml")
    assert (refused.status_code, "it is not Karpenter" in refused.text) == (404, True)


def test_a_plan_for_a_node_pool_is_a_download_that_names_what_it_lacks(operator, viewer):
    stored(instance_types(SIZES[1]), node_pool(limits={"cpu": "4"}), *pending(2, "4"))
    page = finished(operator, operator.post(PAGE, {"question": "nodes"}))
    assert "general limits.cpu 4 8" in text(page)
    assert "No NodeClaim is made for 1 node of general/medium" in text(page)
    [address] = set(re.findall(r'href="([^"]*node-claims.yaml)"', page.text))
    assert [each["kind"] for each in yaml.safe_load_all(viewer.get(address).text)] == ["NodeClaim"]


def test_spare_nodes_and_their_rehearsal(ask, operator):
    page = finished(operator, ask("spare", ignore_zones="on"))
    assert "default/web-a1 → a2" in text(page)
    assert "a1 can be drained" in rehearse(operator, page)
    kept = operator.get(page.request["PATH_INFO"], {"show": "kept"})
    assert "no place for 1 pod of default/web" in text(kept)
    assert [row.split(",")[3] for row in csv_of(operator, page)] == ["spare", "yes", "no", "no"]


def test_spare_keeps_a_zone_and_speaks_of_prices_and_autoscalers(operator):
    nodes = [pool_node(name, zone=name[0]) for name in ("a1", "a2", "b1")]
    said = karpenter_event("Unconsolidatable", MARKUP, name="b1")
    stored(*nodes, replica("web-1", "a1"), node_pool(), instance_types(), said)
    page = finished(operator, operator.post(PAGE, {"question": "spare"}))
    assert "That would save 0.2 of the 0.6" in text(page)
    assert "Karpenter should remove it, as it is empty" in text(page)
    kept = operator.get(page.request["PATH_INFO"], {"show": "kept"})
    assert "losing the zone a would then strand 1 pod of default/web" in text(kept)
    assert ("Unconsolidatable" in kept.text, MARKUP in kept.text) == (True, False)
    careless = operator.post(PAGE, {"question": "spare", "ignore_zones": "on"})
    assert "That would save 0.4" in text(finished(operator, careless))


def test_resilience_fans_out_and_adds_up_to_the_whole(operator):
    cluster = [*CLUSTER, *(node(f"c{n}", cpu="500m", zone="c") for n in range(30))]
    stored(*cluster)
    response = operator.post(PAGE, {"question": "resilience"})
    run = Run.objects.get()
    perform(run.pk)
    assert run.parts.count() == 5
    for part in run.parts.order_by("pk")[:2]:
        perform(part.pk)
    so_far = "Running: 40% Answer so far, not final Of 2 zones tried so far"
    assert so_far in text(operator.get(response["Location"]))
    work()
    whole = assess(trials_of(*cluster), ResilienceQuestion())
    data = lifecycle.result_of(Run.objects.get())
    assert data["verdict"] == whole.verdict
    assert [failure["name"] for failure in data["failures"]] == [f.name for f in whole.failures]
    page = operator.get(response["Location"])
    assert "default/web: 1 of 2 pods" in text(page)
    assert "1 of 2 1 zone" in text(operator.get(response["Location"], {"show": "workloads"}))
    assert len(csv_of(operator, page)) == 1 + len(whole.failures)
    assert "1 pod of web" in rehearse(operator, page)


def test_zones_only(ask, operator):
    assert "2 failures" in text(finished(operator, ask("resilience", zones_only="on")))


@pytest.mark.parametrize(
    ("question", "fields", "problem"),
    [
        ("replicas", {}, "Give either a workload or a manifest."),
        ("replicas", {"manifest": "kind: Service"}, "must hold one Pod"),
        ("replicas", {"workload": "web", "at_least": 0}, "greater than or equal to 1"),
        ("nodes", {"shapes": "- name: s\n  price: free"}, "shape s: price: must be a number"),
        ("nodes", {"prices": "a: [1"}, "YAML"),
        ("nodes", {"prices": "a: 1", "shapes": "- {name: s, price: 1, pool: a}"}, "Give prices or"),
    ],
)
def test_bad_input_is_shown_in_its_form(ask, question, fields, problem):
    assert problem in text(ask(question, **fields), 400)
    assert not Run.objects.exists()


@pytest.mark.parametrize("kind", ["replicas", "nodes", "spare", "resilience"])
def test_a_request_with_an_unknown_field_is_refused(kind):
    with pytest.raises(InputError, match="failures"):
        run_type_named(kind).title({"failures": []})


def test_runs_say_what_the_dump_lacks(ask, operator):
    warning = "no PodDisruptionBudgets, so none can block the drain"
    page = finished(operator, ask("spare", ignore_zones="on"))
    assert warning in text(page)
    assert warning in rehearse(operator, page)
    assert warning not in text(finished(operator, ask("resilience")))


def test_questions_follow_a_what_if(ask, operator):
    scenario = {"steps": [{"apply": [workload("Deployment", "new", "4")]}]}
    what_if = operator.post("/clusters/prod/scenario/", {"yaml": json.dumps(scenario)})
    finished(operator, what_if)
    assert Run.objects.get().ok is False
    address = f"{PAGE}?after={Run.objects.get().pk}"
    assert "These questions follow the what-if" in text(operator.get(address))
    page = finished(operator, operator.post(address, {"question": "nodes"}))
    assert "before the scenario" in text(page)
    assert "1 new pod would fit" in rehearse(operator, page)
    page = finished(operator, operator.post(address, {"question": "resilience"}))
    assert "The scenario itself fails" in text(page)
    assert operator.get(f"{PAGE}?after={Run.objects.latest('pk').pk + 1}").status_code == 404


@pytest.mark.parametrize("kind", ["replicas", "nodes", "spare", "resilience"])
def test_a_scenario_is_stored_without_its_secrets(kind):
    new = workload("Deployment", "new")
    new["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "A", "value": "hunter2"}]
    kept = json.dumps(run_type_named(kind).storable({"scenario": {"steps": [{"apply": [new]}]}}))
    assert ("Deployment" in kept, "hunter2" in kept) == (True, False)
    with pytest.raises(InputError, match=r"scenario\.steps\[0\]"):
        run_type_named(kind).storable({"scenario": {"steps": [{}]}})
