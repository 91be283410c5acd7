"""Decoding pods in bulk must notice all that decoding one pod notices."""

import copy
import json

import pytest

from scheduler_core.model.decoding import decode_as
from scheduler_core.model.interning import PodInterner
from scheduler_core.model.pod import Pod

CONTAINER = {"name": "main", "resources": {"requests": {"cpu": "1"}}}
TERM = {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "web"}}}
MANIFEST = {
    "metadata": {"name": "web", "resourceVersion": "1", "labels": {"app": "web"}},
    "spec": {
        "dnsPolicy": "None",
        "containers": [CONTAINER],
        "initContainers": [CONTAINER],
        "affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [TERM]}},
        "tolerations": [{"operator": "Exists"}],
        "topologySpreadConstraints": [TERM | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}],
        "resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
    },
    "status": {
        "containerStatuses": [CONTAINER],
        "ephemeralContainerStatuses": [CONTAINER],
        "resourceClaimStatuses": [{"name": "gpu"}],
    },
}


def with_addition(value, addition):
    """A copy for each mapping in the value, with the addition in that mapping."""
    if isinstance(value, dict):
        yield value | addition
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            for changed in with_addition(value[key], addition):
                holder = copy.copy(value)
                holder[key] = changed
                yield holder


@pytest.mark.parametrize(
    "addition",
    [
        {"fieldOfTheFuture": "1"},
        {"hostUsers": False, "hostNetwork": True},
        {"restartPolicyRules": [{"action": "RestartAllContainers"}]},
        {"nodeAllocatableResourceClaimStatuses": [{"name": "gpu"}]},
    ],
)
def test_a_pod_with_an_unmodelled_field_is_never_decoded_in_bulk(addition):
    interner = PodInterner()
    assert interner.decode_pods([json.dumps(MANIFEST)]) == [decode_as(MANIFEST, Pod)]
    declined = 0
    for manifest in with_addition(MANIFEST, addition):
        pods = interner.decode_pods([json.dumps(manifest)])
        assert pods is None or pods == [decode_as(manifest, Pod)]
        declined += pods is None
    assert declined
