"""Reading the autoscalers' objects from dumps."""

import gzip
import json

import pytest
import yaml

from scheduler_core.analysis.view import ClusterView
from scheduler_core.model.cluster_autoscaler import STATUS_NAME, ConfigMap
from scheduler_core.model.decoding import decode_object
from scheduler_core.model.errors import InputError
from scheduler_core.model.karpenter import NodePool
from scheduler_core.model.node import Node
from scheduler_core.model.snapshot import Snapshot, Unread
from scheduler_core.simulate.manifests import storable_manifest
from scheduler_core.snapshot import dumps, load, loads
from tests.support.build import NOW, node, pod
from tests.support.builders.autoscalers import (
    forecast_of,
    instance_types,
    node_claim,
    node_pool,
    pool_node,
    rule,
)
from tests.support.builders.snapshots import folder, loaded
from tests.support.builders.what_if import running, workload
from tests.support.cli import run
from tests.support.manifests import manifest


def config_map(name, **data):
    meta = {"name": name, "namespace": "autoscaling"}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": data}


STATUS = config_map(STATUS_NAME, status="autoscalerStatus: Running", extra="hunter2")
OTHERS = [
    config_map("db", status="hunter2"),
    config_map("malformed", status=["hunter2"]) | {"metadata": {"name": 7, "labels": 1}},
    config_map("nameless") | {"metadata": None},
    config_map(STATUS_NAME, status="hunter2") | {"apiVersion": "v2"},
]
FORMS = {
    "a List": lambda items: json.dumps({"apiVersion": "v1", "kind": "List", "items": items}),
    "kubectl's order": lambda items: json.dumps({"items": items, "kind": "List"}),
    "JSON lines": lambda items: "\n".join(map(json.dumps, items)),
    "YAML": yaml.safe_dump_all,
}


@pytest.mark.parametrize("form", FORMS)
def test_of_all_config_maps_only_the_status_is_kept(form):
    text = FORMS[form]([node("a"), *OTHERS, STATUS])
    snapshot = loaded(text)
    assert snapshot.skipped_kinds == {"ConfigMap": len(OTHERS)}
    assert not snapshot.warnings
    assert b"hunter2" not in gzip.decompress(dumps(snapshot))
    (kept,) = loads(dumps(snapshot)).of(ConfigMap)
    assert kept.data.status == "autoscalerStatus: Running"


def test_a_bundle_has_typed_lists_and_broken_files(tmp_path):
    bare = [{"metadata": each["metadata"], "data": each["data"]} for each in (OTHERS[0], STATUS)]
    typed = {"apiVersion": "v1", "kind": "ConfigMapList", "items": bare}
    (tmp_path / "nodes.json").write_text(json.dumps(node("a")))
    (tmp_path / "configmaps.json").write_text(json.dumps(typed))
    (tmp_path / "broken.yaml").write_text("apiVersion: v1\nkind: ConfigMap\ndata: {{ values }\n")
    snapshot = load([tmp_path])
    assert [each.name for each in snapshot.of(ConfigMap)] == [STATUS_NAME]
    assert snapshot.skipped_kinds == {"ConfigMap": 1}


def test_other_config_maps_do_not_show_that_the_status_was_fetched():
    assert "ConfigMap" not in loaded([node("a"), *OTHERS]).listed_kinds
    with pytest.raises(InputError, match="not a kind that scheduling uses"):
        decode_object(OTHERS[0])


@pytest.mark.parametrize("manifest", OTHERS[:3])
def test_nothing_of_an_applied_config_map_is_stored(manifest):
    assert storable_manifest(manifest) == {"apiVersion": "v1", "kind": "ConfigMap"}


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        (
            "time: 2026-01-01 10:00:00 +0000 UTC\nnodeGroups:\n- health:\n"
            '    lastProbeTime: "2026-01-01T10:00:00Z"\n    lastTransitionTime: "2025-01-01"\n',
            'nodeGroups:\n- health:\n    lastTransitionTime: "2025-01-01"\n',
        ),
        (
            "Cluster-autoscaler status at 2023-01-01 10:00:00.1 +0000 UTC:\nCluster-wide:\n"
            "  Health: Healthy\n     LastProbeTime:      2023-01-01 10:00:00\n",
            "Cluster-autoscaler status:\nCluster-wide:\n  Health: Healthy\n",
        ),
    ],
)
def test_the_status_loses_the_times_at_which_it_was_written(written, kept):
    assert decode_object(config_map(STATUS_NAME, status=written)).data.status == kept


OWNED = {"ownerReferences": [{"kind": "NodeClaim", "name": "n1"}]}
MARKED = {"annotations": {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}}
BIG = pod("big", requests={"cpu": "99"})
FETCH_KARPENTER = "kubectl get nodepools.karpenter.sh,nodeclaims.karpenter.sh -o json"


def event(reason, component):
    about = {"kind": "Pod", "name": "big"}
    fields = {"reason": reason, "source": {"component": component}, "involvedObject": about}
    return manifest("v1", "Event", "e", **fields)


def with_meta(obj, meta):
    return obj | {"metadata": obj["metadata"] | meta}


CLAIMED, KEPT = with_meta(pool_node("n1"), OWNED), with_meta(node("n1"), MARKED)


def lacking(snapshot):
    found = ClusterView(snapshot).warnings((), scaling=True)
    return [gap for gap in found if gap.kind in ("NodePool", "NodeClaim", "ConfigMap")]


@pytest.mark.parametrize(
    ("objects", "kinds"),
    [
        ([node("n1"), event("FailedScheduling", "default-scheduler")], []),
        ([CLAIMED], ["NodePool"]),
        ([node("n1"), node_claim("soon")], ["NodePool"]),
        ([node("n1"), event("Nominated", "karpenter")], ["NodePool"]),
        ([CLAIMED, node_pool()], ["NodeClaim"]),
        ([CLAIMED, node_pool(), node_claim("n1")], []),
        ([node("n1"), node_pool()], []),
        ([KEPT], ["ConfigMap"]),
        ([node("n1"), event("NotTriggerScaleUp", "cluster-autoscaler"), OTHERS[0]], ["ConfigMap"]),
        ([KEPT, STATUS], []),
    ],
)
def test_a_dump_that_shows_an_autoscaler_but_lacks_its_objects(objects, kinds):
    snapshot = loaded(objects)
    assert [gap.kind for gap in lacking(snapshot)] == kinds
    assert lacking(loads(dumps(snapshot))) == lacking(snapshot)
    assert bool(list(snapshot.of(Unread))) == bool(kinds)


def test_that_is_said_only_of_pending_pods_and_until_the_objects_are_added(tmp_path):
    view = ClusterView(snapshot := loaded([pool_node("n1"), pod("web", on="n1"), BIG]))
    assert not [gap for gap in view.warnings(["default/web"]) if gap.kind == "NodePool"]
    (gap,) = (gap for gap in view.warnings(["default/big"], scaling=True) if gap.kind == "NodePool")
    assert gap.command.startswith(FETCH_KARPENTER)
    folder(tmp_path, {"stored.json.gz": dumps(snapshot), "karpenter.json": node_pool()})
    assert not lacking(load([tmp_path]))
    refused = Snapshot([*snapshot.of(Node), Unread.forbidden(NodePool)])
    assert "rbac-observe.yaml grants" in lacking(refused)[0].problem
    assert not lacking(load([folder(tmp_path, {"stored.json.gz": dumps(refused)})]))


def test_a_snapshot_from_before_these_kinds_were_kept_says_so():
    header = {"version": 1, "listedKinds": ["Node"], "knownKinds": ["Node", "ControlPlane"]}
    (gap,) = lacking(loaded({"kscheduler": header, "kind": "List", "items": [pool_node("n1")]}))
    assert "stored before kscheduler kept NodePools" in gap.problem


def test_other_groups_node_pools_are_skipped_by_their_full_name():
    hosted = manifest("hypershift.openshift.io/v1beta1", "NodePool", "a", spec={"limits": 3})
    snapshot = loaded([node("n1"), hosted])
    assert snapshot.skipped_kinds == {"NodePool.hypershift.openshift.io": 1}


def test_a_v1beta1_node_pool_is_converted():
    reference = {"apiVersion": "karpenter.k8s.aws/v1beta1", "kind": "EC2NodeClass", "name": "a"}
    disruption = {"consolidationPolicy": "WhenUnderutilized", "expireAfter": "Never"}
    old = node_pool(template={"nodeClassRef": reference}, disruption=disruption)
    (pool,) = loaded([old | {"apiVersion": "karpenter.sh/v1beta1"}]).of(NodePool)
    claim = pool.spec.template.spec
    assert (claim.node_class_ref.group, claim.expire_after) == ("karpenter.k8s.aws", "Never")


def budget(**fields):
    return node_pool(disruption={"budgets": [fields]})


INVALID = {
    "requirements[0]: In needs at least one value": node_pool("general", rule("team")),
    "Gt needs one value": node_pool("general", rule("size", "big", operator="Gt")),
    "minValues must be": node_pool("general", rule("team", "a", minValues=2)),
    "hostname is a restricted label": node_pool("general", rule("kubernetes.io/hostname", "a")),
    "nodepool is a restricted label": node_pool(labels={"karpenter.sh/nodepool": "a"}),
    "spec.weight: must be from 1 to 100": node_pool(weight=101),
    "spec.replicas: makes the pool static": node_pool(replicas=2, limits={"cpu": 8}),
    "expireAfter: must be Never, or": node_pool(template={"expireAfter": "30d"}),
    "consolidationPolicy: must be": node_pool(disruption={"consolidationPolicy": "Always"}),
    "budgets[0].nodes: must be": budget(nodes="150%"),
    "budgets[0].reasons: may only": budget(reasons=["Expired"]),
    "budgets[0].duration: must be given": budget(schedule="@daily"),
    "budgets[0].duration: must be in hours": budget(schedule="@daily", duration="30s"),
}


@pytest.mark.parametrize("problem", INVALID)
def test_a_written_node_pool_is_checked_as_its_crd_would(problem):
    with pytest.raises(InputError, match=r"^dump: NodePool general: spec\.") as raised:
        loaded([INVALID[problem]])
    assert problem in str(raised.value)
    served = INVALID[problem] | {"metadata": {"name": "general", "resourceVersion": "7"}}
    assert list(loaded([served]).of(NodePool))


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--drain", "n1"], True),
        (["--drain", "n1", "--no-autoscaling"], False),
        (["--cordon", "n1"], False),
        (["resilience"], True),
    ],
)
def test_a_what_if_says_so_only_if_a_new_node_could_change_it(tmp_path, flags, said):
    folder(tmp_path, {"cluster.json": running(pool_node("n1"), workload("web", 1))})
    assert (FETCH_KARPENTER in run("simulate", *flags, "-f", str(tmp_path)).stderr) == said


def test_no_pod_is_called_refused_while_a_node_pool_is_unread():
    known = node_pool(), instance_types(), pool_node("n1"), BIG
    assert [each.outcome for each in forecast_of(*known).pods] == ["refused"]
    later = with_meta(node_pool("next", rule("a", operator="Like")), {"resourceVersion": "7"})
    (answer,) = forecast_of(*known, later).pods
    assert answer.outcome == "not judged"
    assert "cannot read NodePool next" in answer.why


def test_a_dump_is_no_older_than_the_last_pod_event_of_a_node_claim():
    claim = node_claim("c", minutes=600, status={"lastPodEventTime": NOW.isoformat()})
    assert loads(json.dumps(claim).encode()).taken_at == NOW
