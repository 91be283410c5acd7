"""What is taken for a slip, and what is not."""

import pytest

from tests.support.build import HOSTNAME, ZONE, node, pod
from tests.support.builders.fixes import REQUIRED, TAINT, TOLERATION, findings, rule, web
from tests.support.manifests import container, node_affinity, spread

LABELS = {"disk": "ssd", "kubernetes.io/arch": "amd64", "tier": "backend"}
NODE = node("a", zone="eu-west-1a", labels=LABELS, extra={"nvidia.com/gpu": "1"}, taints=[TAINT])
DATABASE = pod("db", on="a", labels={"app": "postgres"})


def found(**spec):
    return findings(NODE, DATABASE, web(**{"tolerations": [TOLERATION]} | spec))


def near(app):
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": app}}}
    return {"podAffinity": {REQUIRED: [term]}}


CORRECTED = {
    "cpu: 500 to 500m": {"containers": [container({"cpu": "500"}, {"cpu": "1k"})]},
    "memory: 512Gi to 512Mi": {"requests": {"memory": "512Gi"}},
    "nvidia.com/gpus to nvidia.com/gpu": {"containers": [container({}, {"nvidia.com/gpus": "1"})]},
    "disk=SSD to disk=ssd": {"nodeSelector": {"disk": "SSD"}},
    "teir=backend to tier=backend": {"nodeSelector": {"teir": "backend"}},
    f"zone=eu-west-1a to {ZONE}=eu-west-1a": {"nodeSelector": {"zone": "eu-west-1a"}},
    "beta.kubernetes.io/arch=amd64 to kubernetes.io/arch=amd64": {
        "nodeSelector": {"beta.kubernetes.io/arch": "amd64"}
    },
    "tier=backnd to tier=backend": {
        "affinity": node_affinity({"matchExpressions": [rule("tier", "In", "backnd")]})
    },
    "the toleration dedicatd=batch:NoSchedule to dedicated=batch:NoSchedule": {
        "tolerations": [TOLERATION | {"key": "dedicatd"}]
    },
    "the toleration dedicated=batch:NoExecute to dedicated=batch:NoSchedule": {
        "tolerations": [TOLERATION | {"effect": "NoExecute"}]
    },
    f"topologyKey {ZONE}s to {ZONE}": {
        "topologySpreadConstraints": [spread(topologyKey=f"{ZONE}s")]
    },
    "app=postgress to app=postgres": {"affinity": near("postgress")},
    "schedulerName default-sheduler to default-scheduler": {"schedulerName": "default-sheduler"},
}


@pytest.mark.parametrize(("correction", "spec"), CORRECTED.items(), ids=CORRECTED)
def test_a_proven_correction_comes_first(correction, spec):
    result = found(**spec)
    assert (result.fixes[0].title, result.fixes[0].corrects_slip) == (f"Correct {correction}", True)
    assert len(result.slips) == 1


MENTIONED = {
    "400m": "memory: 400m is 0.4 bytes, as m means milli. Did you mean 400Mi?",
    "512": "memory: 512 has no unit, so it is 512 bytes. Did you mean 512Mi?",
}


@pytest.mark.parametrize(("memory", "slip"), MENTIONED.items(), ids=MENTIONED)
def test_a_slip_that_does_not_stop_the_pod_is_only_mentioned(memory, slip):
    fitting = found(requests={"memory": memory})
    assert (fitting.slips, fitting.fixes) == ([slip], [])
    stopped = found(requests={"memory": memory}, tolerations=[])
    assert (stopped.slips, stopped.fixes[0].corrects_slip) == ([slip], False)


MEANT = {
    "another zone": {"nodeSelector": {ZONE: "eu-west-1b"}},
    "another architecture": {"nodeSelector": {"kubernetes.io/arch": "arm64"}},
    "another disk": {"nodeSelector": {"disk": "hdd"}},
    "another label under the same prefix": {"nodeSelector": {"kubernetes.io/os": "linux"}},
    "another vendor": {"containers": [container({}, {"amd.com/gpu": "1"})]},
    "another team": {"tolerations": [TOLERATION | {"value": "web"}]},
    "a large pod": {"requests": {"cpu": "64", "memory": "64Gi"}},
}


@pytest.mark.parametrize("spec", MEANT.values(), ids=MEANT)
def test_what_was_probably_meant_is_no_slip(spec):
    result = found(**spec)
    assert (result.needed, result.slips) == (True, [])
