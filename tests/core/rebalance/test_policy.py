import json
import textwrap

import pytest

from scheduler_core.model.errors import InputError
from scheduler_core.model.selector_syntax import parse_selector
from scheduler_core.model.selectors import selector_text
from scheduler_core.rebalance.policy import parse_policy, policy_from, read_policy
from scheduler_core.rebalance.presets import PRESETS
from tests.core.rebalance.selecting import document, profile

POLICY = """\
apiVersion: "descheduler/v1alpha2"
kind: "DeschedulerPolicy"
nodeSelector: pool=web
maxNoOfPodsToEvictTotal: 10
gracePeriodSeconds: 0
evictionFailureEventNotification: true
metricsCollector: {enabled: false}
metricsProviders:
- source: Prometheus
  prometheus: {url: "https://me:hunter2@prometheus.test"}
profiles:
- name: default
  pluginConfig:
  - name: DefaultEvictor
    args:
      podProtections:
        defaultDisabled: [PodsWithLocalStorage]
        extraEnabled: [PodsWithPVC]
      labelSelector:
        matchLabels: {version: "1.10"}
  - name: RemoveDuplicates
  - name: RemovePodsViolatingNodeTaints
    args:
  - name: RemoveFailedPods
    args: {minPodLifetimeSeconds: 0}
  - name: LowNodeUtilization
    args:
      thresholds: {cpu: 20, memory: 20.5}
      targetThresholds: {cpu: 50, memory: 50}
  plugins:
    filter: {enabled: [DefaultEvictor]}
    preEvictionFilter: {enabled: [DefaultEvictor]}
    balance:
      enabled: [RemoveDuplicates, LowNodeUtilization]
    deschedule:
      enabled: [RemovePodsViolatingNodeTaints, RemoveFailedPods]
"""
CONFIG_MAP = (
    "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: descheduler}\ndata:\n  policy.yaml: |\n"
    + textwrap.indent(POLICY, "    ")
)
SECRET = "apiVersion: v1\nkind: Secret\nstringData: {token: hunter2}\n"
FORMS = {
    "alone": POLICY.encode(),
    "with a BOM and CRLF": POLICY.replace("\n", "\r\n").encode("utf-8-sig"),
    "in UTF-16": POLICY.encode("utf-16"),
    "in a ConfigMap": CONFIG_MAP.encode(),
    "in Helm's output": f"---\n# Source: a\n{SECRET}---\n{CONFIG_MAP}---\n".encode(),
    "in a List": json.dumps(
        {"kind": "List", "items": [{"kind": "ConfigMap", "data": {"policy.yaml": POLICY}}]}
    ).encode(),
}


@pytest.mark.parametrize("data", FORMS.values(), ids=FORMS)
def test_a_policy_is_read_however_it_was_saved(data, tmp_path):
    (tmp_path / "policy").write_bytes(data)
    policy = read_policy(str(tmp_path / "policy"))
    assert policy.strategies == [
        "RemovePodsViolatingNodeTaints",
        "RemoveFailedPods",
        "RemoveDuplicates",
        "LowNodeUtilization",
    ]
    assert (policy.grace_period_seconds, policy.limits.total) == (0, 10)
    assert policy.enabled[0].evictor.label_selector.match_labels == {"version": "1.10"}
    stored = json.dumps(policy.document)
    assert "hunter2" not in stored
    assert policy_from(json.loads(stored)) == policy


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_survives_being_stored(name):
    policy = policy_from(json.loads(json.dumps(PRESETS[name].document)))
    assert policy_from(policy.document) == policy


def test_profiles_of_one_name_are_told_apart():
    policy = policy_from(document(profile(RemoveDuplicates={}), profile(RemoveDuplicates={})))
    assert [step.profile for step in policy.enabled] == ["main", "main (2)"]
    assert policy_from(policy.document) == policy


def configured(**plugins):
    return document(profile(**plugins, RemovePodsViolatingInterPodAntiAffinity={}))


def low(**args):
    bounds = {"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 50}}
    return configured(LowNodeUtilization=bounds | args)


def enabling(**points):
    return document({"plugins": points})


ARGS = "profiles[0].pluginConfig[0].args"
BOTH = {"include": ["a"], "exclude": ["b"]}
DUPLICATES = ["RemoveDuplicates"]
REFUSED = {
    "the old version": (
        document() | {"apiVersion": "descheduler/v1alpha1"},
        "apiVersion: expected descheduler/v1alpha2",
    ),
    "nothing to do": (document(), "profiles: no strategy is enabled"),
    "a misspelt limit": (
        document(maxNoOfPodToEvictTotal=1),
        "maxNoOfPodToEvictTotal: is not a known field; did you mean maxNoOfPodsToEvictTotal?",
    ),
    "a negative limit": (document(maxNoOfPodsToEvictTotal=-1), "Total: must be at least 0"),
    "a broken nodeSelector": (
        document(nodeSelector="a b"),
        "nodeSelector: 'a b' is not a selector",
    ),
    "a misspelt plugin": (
        enabling(balance={"enabled": ["RemoveDuplicate"]}),
        "enabled[0]: 'RemoveDuplicate' is not a known plugin; did you mean RemoveDuplicates?",
    ),
    "the wrong point": (
        enabling(deschedule={"enabled": DUPLICATES}),
        "RemoveDuplicates belongs under balance, not deschedule",
    ),
    "on and off": (
        enabling(balance={"enabled": DUPLICATES, "disabled": DUPLICATES}),
        "both enabled and disabled",
    ),
    "no arguments": (
        enabling(balance={"enabled": ["LowNodeUtilization"]}),
        "LowNodeUtilization needs an entry in pluginConfig (thresholds: is required",
    ),
    "configured twice": (
        document({"pluginConfig": [{"name": "RemoveDuplicates"}] * 2}),
        "pluginConfig[1].name: RemoveDuplicates is configured twice",
    ),
    "usage from Prometheus": (
        low(metricsUtilization={"source": "Prometheus", "prometheus": {"query": "up"}}),
        f"{ARGS}.metricsUtilization.source: Prometheus is not supported",
    ),
    "usage from nowhere": (
        low(metricsUtilization={}),
        f"{ARGS}.metricsUtilization.source: must be KubernetesMetrics",
    ),
    "usage that is not measured": (
        low(metricsUtilization={"metricsServer": True}, thresholds={"nvidia.com/gpu": 1}),
        f"{ARGS}.thresholds.nvidia.com/gpu: is not measured",
    ),
    "a misspelt resource": (
        low(thresholds={"CPU": 1}),
        "CPU: is not a resource; did you mean cpu?",
    ),
    "over 100%": (low(thresholds={"cpu": 101}), f"{ARGS}.thresholds.cpu: must be at most 100"),
    "crossed bounds": (low(thresholds={"cpu": 60}), "60 is above 50"),
    "unlike bounds": (low(thresholds={"cpu": 1, "pods": 1}), "only one has pods"),
    "included namespaces": (
        low(evictableNamespaces={"include": ["a"]}),
        f"{ARGS}.evictableNamespaces.include: is not supported",
    ),
    "both lists": (
        configured(RemoveDuplicates={"namespaces": BOTH}),
        "include or exclude, not both",
    ),
    "a misspelt selector": (
        configured(RemoveFailedPods={"labelSelector": {"matchLabel": {"a": "b"}}}),
        f"{ARGS}.labelSelector.matchLabel: is not a known field; did you mean matchLabels?",
    ),
    "an unquoted label": (
        configured(RemoveFailedPods={"labelSelector": {"matchLabels": {"version": 1.1}}}),
        "matchLabels.version: a label's value must be text",
    ),
    "an expression with no values": (
        configured(
            DefaultEvictor={"labelSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}
        ),
        "matchExpressions[0]: In needs at least one value",
    ),
    "old and new protections": (
        configured(
            DefaultEvictor={
                "ignorePvcPods": True,
                "podProtections": {"extraEnabled": ["PodsWithPVC"]},
            }
        ),
        f"{ARGS}.podProtections: cannot be mixed",
    ),
    "a protection in the wrong list": (
        configured(DefaultEvictor={"podProtections": {"extraEnabled": ["DaemonSetPods"]}}),
        "extraEnabled[0]: must be one of",
    ),
    "two thresholds": (
        configured(DefaultEvictor={"priorityThreshold": {"name": "a", "value": 1}}),
        "a name or a value, not both",
    ),
    "days": (configured(DefaultEvictor={"minPodAge": "1d"}), "minPodAge: '1d' is not a duration"),
    "no criterion": (configured(PodLifeTime={}), f"{ARGS}: needs maxPodLifeTimeSeconds"),
    "an unknown state": (configured(PodLifeTime={"states": ["Sad"]}), "states[0]: must be one of"),
    "an empty condition": (configured(PodLifeTime={"conditions": [{}]}), "conditions[0]: is empty"),
    "no restart threshold": (
        configured(RemovePodsHavingTooManyRestarts={}),
        "podRestartThreshold: is required",
    ),
    "no affinity type": (
        configured(RemovePodsViolatingNodeAffinity={}),
        "nodeAffinityType: is required",
    ),
    "both lists of taints": (
        configured(
            RemovePodsViolatingNodeTaints={"includedTaints": ["a"], "excludedTaints": ["b"]}
        ),
        "includedTaints: cannot be used with excludedTaints",
    ),
    "another kind": ({"kind": "Pod"}, "there is no DeschedulerPolicy here"),
    "two policies": ({"items": [document(), document()]}, "there are 2 policies"),
}


@pytest.mark.parametrize(("policy", "message"), REFUSED.values(), ids=REFUSED)
def test_a_bad_policy_is_refused_by_name(policy, message):
    with pytest.raises(InputError) as raised:
        parse_policy(json.dumps(policy).encode(), "policy.json")
    assert str(raised.value).startswith("policy.json: ")
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        (" ", "any labels"),
        ("a=1, b == 2,c!=3", "a=1, b=2, c!=3"),
        ("zone in (a, b),!x.io/gpu,ssd", "ssd, !x.io/gpu, zone in (a,b)"),
        ("a notin (1,2),cores>4,role=", "a notin (1,2), cores>4, role="),
    ],
)
def test_node_selectors_are_written_as_for_kubectl(text, meaning):
    assert selector_text(parse_selector(text)) == meaning


def test_helm_values_are_told_from_a_policy():
    with pytest.raises(InputError, match=r"values\.yaml: has Helm values, .* `helm template`"):
        parse_policy(b"kind: CronJob\ndeschedulerPolicy: {profiles: []}", "values.yaml")
