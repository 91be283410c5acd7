"""What the API server of each version makes of a manifest."""

from random import Random

import pytest

from scheduler_core import InputError
from scheduler_core.model.control_plane import choose, version_of
from scheduler_core.model.decoding import decode_object
from scheduler_core.model.gated_fields import gates_used_by, gates_used_by_any
from scheduler_core.model.pod import Pod
from tests.support.build import ZONE, node, snapshot_of
from tests.support.builders.plugins import away_from, cases, spread_by, term, web
from tests.support.builders.versions import kubernetes
from tests.support.manifests import SERVED, container, manifest, pod

APP = {"app": "web"}
KEYS = {"matchLabelKeys": ["app"]}


def stored(version, **fields):
    (pod,) = snapshot_of(node("n1", zone="a"), web(**fields), kubernetes(*version.split())).of(Pod)
    return pod


def restarting(action):
    return {"containers": [container(restartPolicyRules=[{"action": action}])]}


# A pod's fields, what shows whether they took effect, and the last version without and first with.
GATED = {
    "MatchLabelKeysInPodAffinity": (
        {"labels": APP, "affinity": away_from(term(fields=KEYS, tier="front"))},
        lambda pod: (
            pod.spec.affinity.pod_anti_affinity.required[0].label_selector.match_expressions
        ),
        ("1.30", "1.31"),
    ),
    "MatchLabelKeysInPodTopologySpreadSelectorMerge": (
        {"labels": APP, "topologySpreadConstraints": spread_by(ZONE, **KEYS)},
        lambda pod: pod.spec.topology_spread_constraints[0].label_selector.match_expressions,
        ("1.33", "1.34"),
    ),
    "PodLevelResources": (
        {"resources": {"requests": {"cpu": "1"}}},
        lambda pod: pod.spec.resources,
        ("1.33", "1.34"),
    ),
    "DynamicResourceAllocation": (
        {"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]},
        lambda pod: pod.spec.resource_claims,
        ("1.33", "1.34"),
    ),
    "ImageVolume": (
        {"volumes": [{"name": "model", "image": {"reference": "model:1"}}]},
        lambda pod: pod.spec.volumes,
        ("1.34", "1.35"),
    ),
    "ContainerRestartRules": (
        restarting("Restart"),
        lambda pod: pod.spec.containers[0].restart_policy_rules,
        ("1.34", "1.35"),
    ),
    "PodTopologyLabelsAdmission": (
        {"on": "n1"},
        lambda pod: pod.metadata.labels.get(ZONE) == "a",
        ("1.34", "1.35"),
    ),
    "PodLevelResourcesFixDefaulting": (
        {
            "resources": {"requests": {"cpu": "1"}},
            "containers": [container(limits={"memory": "1Gi"})],
        },
        lambda pod: "memory" in pod.spec.resources.requests.keys() & pod.spec.resources.limits,
        ("1.36", "1.37"),
    ),
}


@pytest.mark.parametrize("gate", GATED)
def test_a_gate_follows_the_version_unless_it_is_set(gate):
    fields, shows, (before, since) = GATED[gate]
    settings = before, since, f"{before} {gate}=true", f"{since} {gate}=false"
    assert [bool(shows(stored(each, **fields))) for each in settings] == [False, True, True, False]


def test_a_dropped_field_gets_a_warning():
    objects = web(resources={"requests": {"cpu": "1"}}), kubernetes("1.33")
    assert snapshot_of(*objects).warnings == (
        "The fields of the feature gate PodLevelResources are dropped from Pod default/web, "
        "as that gate is off in Kubernetes 1.33.4 (as chosen).",
    )


def comparing(value):
    return {"tolerations": [{"key": "sla", "operator": "Lt", "value": value}]}


@cases(
    "version, fields, problem",
    {
        "Lt": ("1.36", comparing("5"), "needs the feature gate TaintTolerationComparisonOperators"),
        "Lt with a word": (
            "1.36 TaintTolerationComparisonOperators=true",
            comparing("05"),
            r"tolerations\[0\].value: must be a whole number",
        ),
        "a container's own restartPolicy": (
            "1.34",
            {
                "containers": [
                    container(restartPolicy="Never", restartPolicyRules=[{"action": "Restart"}])
                ]
            },
            "no sidecar needs the feature gate ContainerRestartRules, which is off in",
        ),
        "RestartAllContainers": (
            "1.35",
            restarting("RestartAllContainers"),
            "needs the feature gate RestartAllContainersOnContainerExits, which is off in",
        ),
    },
)
def test_a_value_that_the_version_does_not_know_is_refused(version, fields, problem):
    with pytest.raises(InputError, match=f"Pod default/web.*{problem}"):
        stored(version, **fields)


def test_gates_in_use_are_the_same_by_kind_as_object_by_object():
    specs = [
        restarting("Restart"),
        {"resources": {"requests": {"cpu": "1"}}},
        {"volumes": [{"name": "model", "image": {"reference": "model:1"}}]},
        {},
    ]
    written = [pod("web", meta, **spec) for spec in specs for meta in (SERVED, None)]
    written.append(manifest("resource.k8s.io/v1", "DeviceClass", "gpu", SERVED, spec={}))
    objects, random, seen = list(map(decode_object, written)), Random(1), set()
    for _ in range(100):
        some, version = (
            random.sample(objects, 3),
            version_of([choose(f"1.{random.randint(30, 36)}")]),
        )
        used = gates_used_by_any(some, version)
        assert used == {gate for obj in some for gate in gates_used_by(obj, version)}
        seen |= used
    assert len(seen) == 4
