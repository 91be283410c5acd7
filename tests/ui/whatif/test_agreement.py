"""A stored scenario answers as the command does on the original, and keeps no secret."""

import json

import pytest
import yaml
from django.core.files.uploadedfile import SimpleUploadedFile

from kscheduler_ui.runs.lifecycle import result_json, result_of
from kscheduler_ui.runs.models import Run
from scheduler_core.history.journal import decode_journal
from tests.support import cli
from tests.support.build import pod
from tests.support.builders.what_if import TWO, apart, member, workload
from tests.support.dashboard.runs import finished, work
from tests.support.manifests import SERVED, container, listing, manifest, priority_class
from tests.support.manifests import workload as owner

SECRET = "hunter2"


def holding(value, cpu="1"):
    env = [{"name": "TOKEN", "value": value}]
    return [container({"cpu": cpu}, env=env, args=[f"--token={value}"])]


def web(replicas=2, token=SECRET, **spec):
    return workload("web", replicas, spec=spec, containers=holding(token), affinity=apart("web"))


def served(obj, **meta):
    return obj | {"metadata": obj["metadata"] | SERVED | meta}


def annotated(obj, annotations):
    return obj | {"metadata": obj["metadata"] | {"annotations": annotations}}


def hook(when):
    return annotated(of_kind("Job", "64"), {"helm.sh/hook": when})


def of_kind(kind, cpu):
    return owner(kind, "task", {"spec": {"containers": holding(SECRET, cpu)}})


def running(deployment):
    """Two pods, and no node for a third: any rollout stalls."""
    pods = (member(f"web-{n}", f"n{n}", affinity=apart("web")) for n in (1, 2))
    return [*TWO, served(deployment), *pods]


DATABASE = manifest("db.example/v1", "Cluster", "main", spec={"instances": 3, "key": SECRET})
LAST_APPLIED = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(web())}
# The cluster, the manifests, and the exit code.
CHANGES = {
    "env only": (running(web()), [web(token=f"{SECRET}b")], 1),
    "unchanged": (running(web()), [annotated(web(), LAST_APPLIED)], 0),
    "a test hook": (TWO, [hook("test")], 0),
    "an install hook": (TWO, [hook("pre-install")], 1),
    "a CronJob that fits": (TWO, [of_kind("CronJob", "1")], 0),
    "a CronJob that does not": (TWO, [of_kind("CronJob", "64")], 1),
    "an Argo Rollout": (TWO, [of_kind("Rollout", "64")], 1),
    "a custom resource": (TWO, [DATABASE], 3),
    "a nested sign": (TWO, [DATABASE | {"spec": {"a": [{"containers": holding(SECRET)}]}}], 3),
    "paused": (running(web()), [web(token="b", paused=True)], 0),
    "resumed": (running(web(paused=True)), [web(token="b", paused=False)], 1),
    "left paused": (running(web(paused=True)), [web(token="b")], None),
    "one replica": (running(web()), [web(1)], 0),
    "no replicas given": (running(web()), [web(None)], 0),
    "a pod, a Secret and a ConfigMap": (
        TWO,
        [
            pod("new", containers=holding(SECRET)),
            listing(manifest("v1", "Secret", "s", stringData={"k": SECRET})),
            manifest("v1", "ConfigMap", "c", data={"k": SECRET}),
        ],
        0,
    ),
}


@pytest.fixture
def both(operator, tmp_path):
    """Uploads a dump, and returns a function that runs the command on the same one."""

    def upload(cluster):
        (dump := tmp_path / "prod.json").write_text(json.dumps(listing(*cluster)))
        file = SimpleUploadedFile(dump.name, dump.read_bytes())
        assert operator.post("/api/v1/snapshots", {"dump": file}).status_code == 201

        def command(option, content):
            (path := tmp_path / "change.yaml").write_text(content)
            done = cli.run("simulate", "-f", str(dump), option, str(path), "-o", "json")
            return done.exit_code, json.loads(done.stdout)

        return command

    return upload


@pytest.mark.parametrize("name", CHANGES)
def test_pasted_manifests_give_the_commands_answer(both, operator, name):
    cluster, manifests, code = CHANGES[name]
    pasted = yaml.safe_dump_all(json.loads(json.dumps(manifests)))
    exit_code, said = both(cluster)("--apply", pasted)
    assert code in (None, exit_code)
    # By way of the form's YAML, as when another step is added.
    form = "/clusters/prod/scenario/"
    written = operator.post(form, {"action": "apply", "manifests": pasted, "add": ""})
    assert SECRET not in written.text
    response = finished(operator, operator.post(form, {"yaml": written.context["editor"].text}))
    run = response.context["run"]
    assert (run.verdict, run.ok, run.judged) == (said["verdict"], exit_code == 0, exit_code != 3)
    result = result_of(run)
    for field in ("rollouts", "placements", "unschedulable", "notJudged"):
        assert result[field] == said[field]


@pytest.mark.parametrize("name", CHANGES)
def test_the_api_stores_no_secret(both, operator, name):
    cluster, manifests, _ = CHANGES[name]
    both(cluster)
    asked(operator, {"steps": [{"apply": manifests}]})
    run = Run.objects.get()
    journal = decode_journal(bytes(run.history.journal))
    kept = run.request, run.title, result_json(run), journal, list(run.runtrace_set.values())
    assert SECRET not in repr(kept)


def asked(client, scenario):
    body = {"cluster": "prod", "kind": "scenario", "request": scenario}
    started = client.post("/api/v1/runs", body, content_type="application/json")
    work()
    answer = client.get(started["Location"]).json()
    assert answer["state"] == "done", answer["verdict"]
    return answer


HUGE = pod("huge", requests={"cpu": "64"})
BARE = [TWO[0], priority_class("high", 9), pod("bare", on="n1", requests={"cpu": "3"})]
URGENT = pod("urgent", requests={"cpu": "3"}, priorityClassName="high")
SCENARIOS = {
    "Pending anyway": ([*TWO, HUGE], {"steps": [{"cordon": "n1"}]}, 0),
    "Pending, and no step": ([*TWO, HUGE], {}, 1),
    "preempts a bare pod": (BARE, {"steps": [{"apply": [URGENT]}]}, 1),
    "a bare pod is preempted anyway": ([*BARE, URGENT], {"steps": [{"uncordon": "n1"}]}, 0),
    "stalls": (running(web()), {"steps": [{"apply": [web(token="b")]}]}, 1),
    "not judged": (TWO, {"steps": [{"apply": [DATABASE]}]}, 3),
    "accepted": (TWO, {"steps": [{"apply": [DATABASE]}], "ignoreKinds": ["Cluster"]}, 0),
    "fails, and is not judged": (TWO, {"steps": [{"apply": [DATABASE, HUGE]}]}, 1),
}


@pytest.mark.parametrize("name", SCENARIOS)
def test_ok_is_true_exactly_when_the_command_exits_with_0(both, operator, name):
    cluster, scenario, code = SCENARIOS[name]
    exit_code, said = both(cluster)("--scenario", json.dumps(scenario))
    answer = asked(operator, scenario)
    assert (exit_code, answer["ok"], answer["result"]["fails"]) == (code, code == 0, code == 1)
    assert answer["verdict"] == said["verdict"]
