"""Leaving out the plugins for volumes and devices changes no attempt of a pod that has neither."""

import pytest

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.trace import encode_trace
from scheduler_core.model.affinity import REQUIRED
from scheduler_core.state.pod_info import PodInfo
from tests.core.state.churn import ENGINE, Churn
from tests.support.build import NOW, node, object_of, pod, state_of

NAMED = [{"key": "metadata.name", "operator": "In", "values": [name]} for name in "ab"]
CONFLICTING = {"nodeSelectorTerms": [{"matchFields": NAMED}]}


def traces(state, pods):
    return [encode_trace(ENGINE.attempt(Cycle(state, each, NOW)).decision) for each in pods]


def assert_unchanged(state, pods, monkeypatch):
    short = traces(state, pods)
    monkeypatch.setattr(PodInfo, "may_have_claims", True)
    assert short == traces(state, pods)


@pytest.mark.parametrize("theme", ["volumes", "preemption-mixed", "everything"])
def test_generated_pods_get_the_same_traces(theme, monkeypatch):
    churn = Churn(theme, 1)
    assert not all(PodInfo(each, churn.state.version).may_have_claims for each in churn.probes)
    assert_unchanged(churn.state, churn.probes, monkeypatch)


@pytest.mark.parametrize(
    "fields",
    [
        {"affinity": {"nodeAffinity": {REQUIRED: CONFLICTING}}},
        {"volumes": [{"name": "v", "iscsi": {"iqn": "disk", "lun": 0, "targetPortal": "portal"}}]},
        {"resourceClaims": [{"name": "gpu", "resourceClaimName": "missing"}]},
    ],
)
def test_so_do_pods_that_are_rejected_early_or_by_those_plugins(fields, monkeypatch):
    state = state_of(node("a"), pod("first", on="a", volumes=fields.get("volumes", [])))
    asking = object_of(pod("second", **fields))
    assert ENGINE.attempt(Cycle(state, asking, NOW)).decision.node is None
    assert_unchanged(state, [asking], monkeypatch)
