"""The fields that steer a rollout, as people write them."""

import pytest

from scheduler_core.model.decoding import decode_as, decode_object, to_manifest
from scheduler_core.model.errors import InputError
from scheduler_core.model.workloads import RollingUpdate, Rollout, Strategy
from tests.support.manifests import manifest


def strategy(given):
    deployment = manifest("apps/v1", "Deployment", "web", spec={"strategy": given})
    return decode_object(deployment).spec.strategy


@pytest.mark.parametrize("given", [None, {}, {"rollingUpdate": None}, {"type": "", "x": 1}])
def test_an_empty_strategy(given):
    assert strategy(given) == Strategy()


@pytest.mark.parametrize(("given", "read"), [(0, 0), ("1", 1), (2.0, 2), ("25%", "25%")])
def test_max_surge(given, read):
    assert strategy({"rollingUpdate": {"maxSurge": given}}).rolling_update == RollingUpdate(read)


@pytest.mark.parametrize("given", [-1, 0.25, "25 %", "12.5%", "lots", True, [1]])
def test_a_bad_max_surge(given):
    with pytest.raises(InputError, match="or a percentage such as 25%") as error:
        strategy({"rollingUpdate": {"maxSurge": given}})
    assert error.value.obj == "Deployment default/web"
    assert error.value.field == "spec.strategy.rollingUpdate.maxSurge"


@pytest.mark.parametrize("version", ["v1", "v2beta2", "v2"])
def test_an_hpa(version):
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "maxReplicas": "9"}
    hpa = manifest(f"autoscaling/{version}", "HorizontalPodAutoscaler", "web", spec=spec)
    read = decode_object(hpa).spec
    assert (read.scale_target_ref.name, read.min_replicas, read.max_replicas) == ("web", 1, 9)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"blueGreen": {"activeService": "web"}}, (True, False, None)),
        ({"canary": {"trafficRouting": {"istio": {}}, "maxSurge": "1"}}, (False, True, 1)),
        ({"canary": {"steps": [{"pause": {}}], "trafficRouting": None}}, (False, False, None)),
    ],
)
def test_the_strategy_of_a_rollout_survives_storing(given, expected):
    rollout = manifest("argoproj.io/v1alpha1", "Rollout", "web", spec={"strategy": given})
    read = decode_as(to_manifest(decode_as(rollout, Rollout)), Rollout).spec.strategy
    assert (bool(read.blue_green), bool(read.canary.traffic_routing), read.canary.max_surge) == (
        expected
    )
