"""Nodes that could never take a pod do not outvote one that could."""

import pytest

from scheduler_core.explain.rejections import obstacles_among
from tests.support.build import explain, node, pod
from tests.support.builders.fixes import TAINT
from tests.support.manifests import container

GPU = "nvidia.com/gpu"
PLAIN = [node(f"plain-{number}", cpu="2") for number in range(4)]
ONE_GPU = {"containers": [container(limits={GPU: "1"})]}
LARGE = {"requests": {"cpu": "6"}}

CAUSES = {
    f"not enough free {GPU} (needs 1)": (
        [node("gpu", extra={GPU: "1"}), pod("holder", on="gpu", **ONE_GPU)],
        ONE_GPU,
    ),
    "not enough free CPU (needs 6)": (
        [node("large", cpu="8"), pod("holder", on="large", **LARGE)],
        LARGE,
    ),
    "untolerated taint dedicated=batch:NoSchedule": (
        [node("gpu", extra={GPU: "1"}, taints=[TAINT])],
        ONE_GPU,
    ),
    f"no {GPU} at all (needs 1)": ([], ONE_GPU),
}


@pytest.mark.parametrize(("cause", "case"), CAUSES.items(), ids=CAUSES)
def test_the_cause_is_that_of_the_nearest_node(cause, case):
    others, spec = case
    found = explain("web", *PLAIN, *others, pod("web", **spec))
    assert found.cause == cause
    assert f": {cause} on " in found.verdict
    assert {row for group in found.obstacles for row in group.rows} == {*found.row.values()}
    assert obstacles_among(found.decision, ~found.decision.feasible)[0].caption == cause
