"""What support bundles and controllers really write."""

import gzip
import json

import pytest
import yaml

from scheduler_core.model.errors import InputError
from scheduler_core.model.event import Event
from scheduler_core.model.metrics import NodeMetrics
from scheduler_core.model.pod import Pod
from scheduler_core.rebalance.policy import parse_policy
from scheduler_core.snapshot import dumps, load
from tests.support.build import explain, node, pod, snapshot_of
from tests.support.cli import run
from tests.support.manifests import listing, manifest, node_affinity

SECRET = "hunter2"
WIDGET = """\
- apiVersion: example.com/v1
  kind: Widget
  metadata:
    name: a
    ownerReferences:
    - apiVersion: v1
      kind: Pod
  spec:
    address: {value}
"""


def bundle(tmp_path, **files):
    (tmp_path / "nodes.yaml").write_text(yaml.safe_dump(node("n1")))
    for name, text in files.items():
        (tmp_path / f"{name}.yaml").write_text(text)
    return load([tmp_path])


def test_null_in_quotes_is_an_empty_value(tmp_path):
    ready = {"conditions": [{"type": "Ready", "lastTransitionTime": "null"}]}
    web = pod("web", meta={"creationTimestamp": "null"}, affinity="null", status=ready)
    empty = {"apiVersion": "v1", "kind": "ServiceList", "items": "null"}
    snapshot = bundle(tmp_path, pods=yaml.safe_dump(web), services=yaml.safe_dump(empty))
    [read] = snapshot.of(Pod)
    assert (read.spec.affinity, read.metadata.creation_timestamp) == (None, None)


def test_a_redacted_value_without_quotes_is_read(tmp_path):
    snapshot = bundle(tmp_path, widgets=WIDGET.format(value="***HIDDEN***:443"))
    assert (snapshot.skipped_kinds, snapshot.warnings) == ({"Widget": 1}, ())


def test_a_broken_file_is_passed_over_only_if_scheduling_uses_none_of_it(tmp_path):
    broken = WIDGET.format(value='"open: [')
    [warning] = bundle(tmp_path, widgets=broken).warnings
    assert "widgets.yaml: passed over" in warning
    with pytest.raises(InputError, match=r"widgets\.yaml"):
        bundle(tmp_path, widgets=yaml.safe_dump([pod("web")]) + broken)


def test_a_redacted_object_that_scheduling_uses_is_named_and_kept_as_unread(tmp_path):
    spec = {"max": {"cpu": "***HIDDEN***"}}
    meta = {"namespace": "ml", "resourceVersion": "1"}
    quota = manifest("scheduling.x-k8s.io/v1alpha1", "ElasticQuota", "all", meta, spec=spec)
    snapshot = bundle(tmp_path, quotas=json.dumps(quota))
    assert "ElasticQuota ml/all: spec.max.cpu" in snapshot.warnings[0]
    assert [obj.key for obj in snapshot.objects if obj.kind == "Unread"] == ["ElasticQuota/ml/all"]


def test_metrics_are_read_in_v1():
    sample = manifest("metrics.k8s.io/v1", "NodeMetrics", "n1", usage={"cpu": "1"})
    assert [each.used("cpu") for each in snapshot_of(sample).of(NodeMetrics)] == [1000]


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        (
            f'Pod "web-1" is invalid: spec.containers[0].env[0].value: Invalid value: "{SECRET}"',
            'Pod "web-1" is invalid: spec.containers[0].env[0].value',
        ),
        (
            f'admission webhook "a.b" denied the request: exceeded quota: {SECRET}',
            'admission webhook "a.b" denied the request',
        ),
        (
            f'pods "web-1" is forbidden: violates PodSecurity "restricted:latest": {SECRET}',
            'violates PodSecurity "restricted:latest"',
        ),
        (f'pods "web-1" is forbidden: {SECRET}', "The reason is not kept"),
        *(
            (f'pods "web-1" is forbidden: {whole}', whole)
            for whole in (
                "exceeded quota: a, requested: cpu=1,pods=1, used: cpu=2, limited: cpu=2500m",
                "failed quota: a: must specify limits.cpu for: main; limits.memory for: main",
                "maximum cpu usage per Container is 1500m, but limit is 2",
                "no PriorityClass with name high was found",
            )
        ),
    ],
)
def test_only_what_is_understood_of_a_refusal_is_kept(said, kept):
    event = manifest("v1", "Event", "e", reason="FailedCreate", message=f"Error creating: {said}")
    snapshot = snapshot_of(event)
    [stored] = json.loads(gzip.decompress(dumps(snapshot)))["items"]
    assert stored["message"].startswith(kept)
    assert SECRET not in stored["message"]
    assert [again.message for again in snapshot_of(stored).of(Event)] == [stored["message"]]


def test_messages_that_are_never_shown_are_not_kept():
    mount = manifest("v1", "Event", "e", reason="FailedMount", message=f"-o password={SECRET}")
    ready = {"conditions": [{"type": "Ready", "status": "False", "message": SECRET}]}
    snapshot = snapshot_of(mount, node("n1", status=ready), pod("web", on="n1", status=ready))
    assert SECRET.encode() not in gzip.decompress(dumps(snapshot))


@pytest.mark.parametrize(
    "spec", [{"values": {"deschedulerPolicy": {}}}, {"valuesContent": "deschedulerPolicy:\n  a: b"}]
)
def test_helm_values_get_their_hint_wherever_they_are_wrapped(spec):
    release = manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "descheduler", spec=spec)
    with pytest.raises(InputError, match="has Helm values"):
        parse_policy(json.dumps(release).encode())


def test_a_space_that_spoils_a_label_is_named():
    spaced = node("n1", labels={"pool": "general "})
    found = explain("web", spaced, pod("web", nodeSelector={"pool": "general"}))
    assert found.report(0).blockers[0].detail == (
        'needs pool=general, has pool="general " (with a trailing space)'
    )


@pytest.mark.parametrize("shape", ["values", "rules", "terms"])
def test_a_giant_selector_is_shortened(tmp_path, shape):
    many = [f"value-{number}" for number in range(5_000)]
    rules = [{"key": name, "operator": "Exists"} for name in many]
    terms = {
        "values": [{"matchExpressions": [{"key": "pool", "operator": "In", "values": many}]}],
        "rules": [{"matchExpressions": rules}],
        "terms": [{"matchExpressions": [rule]} for rule in rules],
    }[shape]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    web = pod("web", affinity={"nodeAffinity": required})
    (dump := tmp_path / "dump.json").write_text(json.dumps(listing(node("n1"), web)))
    shown = run("explain", "default/web", "--node", "n1", "-f", str(dump)).stdout
    assert "4,990 more" in " ".join(shown.split())
    assert len(shown) < 5_000


def test_a_giant_command_is_left_out_of_the_table(tmp_path):
    rule = {"key": "pool", "operator": "NotIn", "values": [f"value-{n}" for n in range(5_000)]}
    terms = {"matchExpressions": [rule, {"key": "gone", "operator": "Exists"}]}
    web = pod("web", affinity=node_affinity(terms))
    (dump := tmp_path / "dump.json").write_text(json.dumps(listing(node("n1"), web)))
    shown = run("explain", "default/web", "--fixes", "-f", str(dump)).stdout
    assert "see -o json" in shown
    assert len(shown) < 5_000
