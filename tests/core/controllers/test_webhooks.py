"""New pods get what webhooks did to their running siblings."""

import pytest

from scheduler_core.model.pod_spec import all_containers
from scheduler_core.model.requests import pod_requests
from tests.support.build import node
from tests.support.builders.what_if import applying, rehearsed, running, workload
from tests.support.manifests import container, manifest

BIG = node("big", cpu="64", labels={"tier": "mesh"})
PROXY = container({"cpu": "500m"}, name="proxy")
SPOT = {"key": "spot", "operator": "Exists"}
ON_MESH = {"matchExpressions": [{"key": "tier", "operator": "In", "values": ["mesh"]}]}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def web(cpu="1", image="web:1", name="web", **fields):
    return workload(name, 1, containers=[container({"cpu": cpu}) | {"image": image}], **fields)


def mutated(mutate, *manifests):
    cluster = running(BIG, *(manifests or [web()]))
    for each in cluster:
        if each["kind"] == "Pod":
            mutate(each["spec"])
    return cluster


def new_pod(cluster, manifest):
    run = rehearsed(cluster, applying(manifest))
    return next(reversed(run.sandbox.created.values()))


def inject(spec):
    spec["initContainers"] = [PROXY | {"restartPolicy": "Always"}]


def resize(spec):
    spec["containers"][0]["resources"]["requests"]["cpu"] = "3"


@pytest.mark.parametrize(
    ("mutate", "cpu", "milli"),
    [
        (inject, "1", 1500),
        (inject, "2", 2500),
        (lambda spec: spec["containers"].append(PROXY), "1", 1500),
        (resize, "1", 3000),
        (resize, "2", 3000),
        (resize, "4", 4000),
        (lambda spec: None, "500m", 500),
    ],
)
def test_requests_whatever_the_image_tag(mutate, cpu, milli):
    assert pod_requests(new_pod(mutated(mutate), web(cpu, "web:2")))[0]["cpu"] == milli


def test_placement_rules():
    def confine(spec):
        spec["tolerations"].append(SPOT)
        spec["nodeSelector"] = {"tier": "mesh"}
        spec["affinity"] = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [ON_MESH]}}}

    own = {"matchExpressions": [{"key": "gpu", "operator": "DoesNotExist"}]}
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [own]}}}
    spec = new_pod(mutated(confine), web(affinity=affinity)).spec
    (term,) = spec.affinity.node_affinity.required.node_selector_terms
    assert [rule.key for rule in term.match_expressions] == ["gpu", "tier"]
    assert (spec.node_selector, spec.tolerations[0].key) == ({"tier": "mesh"}, "spot")


def test_what_the_template_drops_is_gone():
    old = workload("web", 1, containers=[container(), PROXY], nodeSelector={"tier": "mesh"})
    spec = new_pod(running(BIG, old), web()).spec
    assert (len(spec.containers), spec.node_selector) == (1, {})


@pytest.mark.parametrize(("neighbours", "containers"), [("ab", 2), ("a", 1)])
def test_a_new_workload_gets_the_sidecar_that_all_its_neighbours_have(neighbours, containers):
    cluster = mutated(inject, *(web(name=name) for name in neighbours))
    assert len(all_containers(new_pod(cluster, web()).spec)) == containers


INJECT = "sidecar.istio.io/inject"
MESH = manifest("v1", "Namespace", "default", {"labels": {"istio-injection": "enabled"}})


def annotated(found, annotations):
    found["spec"]["template"]["metadata"]["annotations"] = annotations
    return found


def in_a_mesh():
    """`web` has Istio's proxy, and `plain` has declined it."""
    cluster = running(BIG, MESH, web(), annotated(web(name="plain"), {INJECT: "false"}))
    [pod] = [m for m in cluster if m["kind"] == "Pod" and m["metadata"]["labels"]["app"] == "web"]
    pod["spec"]["containers"].append(PROXY | {"name": "istio-proxy"})
    return cluster


@pytest.mark.parametrize(
    ("name", "annotations", "milli"),
    [
        ("new", {}, 1500),
        ("new", {INJECT: "false"}, 1000),
        ("plain", {}, 1500),
        ("plain", {INJECT: "false"}, 1000),
        ("web", {"sidecar.istio.io/proxyCPU": "8"}, 9000),
    ],
)
def test_istios_annotations(name, annotations, milli):
    changed = annotated(web(image="web:2", name=name), annotations)
    assert pod_requests(new_pod(in_a_mesh(), changed))[0]["cpu"] == milli


def test_a_sidecar_that_no_pod_shows_is_not_judged():
    run = rehearsed([BIG], applying(annotated(web(), {"linkerd.io/inject": "enabled"})))
    assert "asks for a sidecar" in run.sandbox.doubts["default/Deployment/web"]
