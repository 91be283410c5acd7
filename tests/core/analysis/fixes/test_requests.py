"""How a lower request is shared out."""

import pytest

from tests.support.build import node
from tests.support.builders.fixes import fix_of, spec_patch, web, workload
from tests.support.manifests import container, manifest

GPU, HUGE = "nvidia.com/gpu", "hugepages-2Mi"


def cpu(name, request, limit=None, **fields):
    return container({"cpu": request}, limit and {"cpu": limit}, name, **fields)


def limit_range(**item):
    return manifest("v1", "LimitRange", "rules", spec={"limits": [{"type": "Container", **item}]})


def lowered(*others, **spec):
    """What the patch sets, by container, on a node of 4 CPUs."""
    fix = fix_of("request", node("a", extra={GPU: "2", HUGE: "9Mi"}), *others, web(**spec))
    patch = spec_patch(fix)
    holders = patch.get("containers", []) + patch.get("initContainers", [])
    whole = {"": patch["resources"]} if "resources" in patch else {}
    return {holder["name"]: holder["resources"] for holder in holders} | whole


def requests(**amounts):
    return {name: {"requests": {"cpu": amount}} for name, amount in amounts.items()}


def test_containers_and_sidecars_share_the_cut():
    sidecar = cpu("proxy", "2", restartPolicy="Always")
    found = lowered(containers=[cpu("a", "4", "8"), cpu("b", "2")], initContainers=[sidecar])
    assert found == requests(a="2", b="1", proxy="1")


def test_an_init_container_is_capped_beside_the_sidecars_before_it():
    init = [cpu("early", "4"), cpu("proxy", "1", restartPolicy="Always"), cpu("late", "9")]
    assert lowered(containers=[cpu("a", "1")], initContainers=init) == requests(late="3")


def test_overhead_keeps_its_room():
    runtime = manifest("node.k8s.io/v1", "RuntimeClass", "vm", overhead={"podFixed": {"cpu": "1"}})
    assert lowered(runtime, containers=[cpu("a", "4")], runtimeClassName="vm") == requests(a="3")


def test_a_pod_level_request_takes_its_containers_along():
    found = lowered(containers=[cpu("a", "6")], resources={"requests": {"cpu": "8"}})
    assert found == requests(a="4", **{"": "4"})


@pytest.mark.parametrize(("resource", "asked", "left"), [(GPU, "3", "2"), (HUGE, "16Mi", "8Mi")])
def test_what_cannot_be_overcommitted_keeps_an_equal_limit(resource, asked, left):
    found = lowered(containers=[container({"cpu": "1"}, {resource: asked})])
    assert found == {"main": {"requests": {resource: left}, "limits": {resource: left}}}


def test_a_limit_range_keeps_its_minimum():
    containers = [cpu("a", "7"), cpu("b", "1")]
    assert lowered(limit_range(min={"cpu": "1"}), containers=containers) == requests(a="3")


def test_a_limit_range_keeps_its_ratio():
    found = lowered(
        limit_range(maxLimitRequestRatio={"cpu": "2"}), containers=[cpu("a", "6", "12")]
    )
    assert found == {"a": {"requests": {"cpu": "4"}, "limits": {"cpu": "8"}}}


def test_an_injected_container_is_counted_but_not_patched():
    template = workload(containers=[cpu("a", "4")])
    assert lowered(template, containers=[cpu("a", "4"), cpu("mesh", "1")]) == requests(a="3")


def test_the_loss_of_guaranteed_qos_is_told():
    equal = container(limits={"cpu": "5", "memory": "1Gi"})
    fix = fix_of("request", node("a"), web(containers=[equal]))
    assert "The pod loses its Guaranteed QoS class." in fix.side_effects
