"""What only the real API server and kube-scheduler can confirm."""

import time

from scheduler_core import build_engine
from scheduler_core.model.decoding import to_manifest
from scheduler_core.model.devices import ResourceClaim
from scheduler_core.simulate import simulate
from tests.conformance.generator import Scenario
from tests.conformance.recorder import record
from tests.core.plugins.dynamic_resources.cel_cases import CASES, DEVICE
from tests.support.build import NOW, ZONE, node, state_of
from tests.support.builders.devices import (
    NUMA,
    ask,
    claim,
    device,
    device_class,
    device_slice,
    gpus,
    user,
)
from tests.support.cluster.api import url_of


def config(name, **fields):
    """Parameters are compared as bytes, so spaces in their JSON would make patches fail."""
    return {"opaque": {"driver": f"{name}.example.com", "parameters": {}}} | fields


def test_kube_scheduler_gives_the_answers_of_the_cel_table(api):
    cluster = [node("n1"), device_class(), device_slice("n1", [DEVICE])]
    cluster += [claim(ask(1, text), name=f"c{i}") for i, (text, _) in enumerate(CASES.values())]
    probes = [user(f"c{i}", name=f"p{i}") for i in range(len(CASES))]
    for probe in probes:
        del probe["status"], probe["metadata"]["uid"]
    answers = record(api, Scenario(cluster, probes)).expected
    outcomes = {True: "fits", False: "unschedulable"}
    assert {name: answers[f"default/p{i}"].outcome for i, name in enumerate(CASES)} == {
        name: outcomes.get(answer, "error") for name, (_, answer) in CASES.items()
    }


def test_we_write_the_claims_that_kube_scheduler_writes(api):
    zone = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]}
    settings = [config("all"), config("two", requests=["r0", "r1"])]
    settings += [config("unused", requests=["r1/s0"]), config("used", requests=["r1/s1"])]
    claims = [
        claim(ask(2), [ask(9), ask(1)], constraints=[NUMA | {"requests": ["r0"]}], config=settings),
        claim(ask(of="link"), name="zonal", meta={"finalizers": ["example.com/keep"]}),
        claim(ask(of="seat"), name="anywhere"),
        claim(name="empty"),
    ]
    objects = [
        node("n1", zone="a"),
        device_class(config=[config("first"), config("second")]),
        device_class("link", "link.example.com"),
        device_class("seat", "seat.example.com"),
        device_slice("n1", gpus(4)[1:]),
        device_slice(
            "a",
            [device("x")],
            driver="link.example.com",
            nodeSelector={"nodeSelectorTerms": [zone]},
        ),
        device_slice("all", [device("x")], driver="seat.example.com", allNodes=True),
        *claims,
        user("job", "zonal", "anywhere", "empty"),
    ]

    def written():
        found = [api.get(each) for each in claims]
        return [(each["metadata"].get("finalizers"), each["status"]) for each in found]

    def patch(obj, part, change):
        api.call("PATCH", url_of(obj) + part, change)

    served = api.create_all(objects)
    with api.scheduler():
        deadline = time.monotonic() + 60
        while not api.get(objects[-1])["spec"].get("nodeName"):
            assert time.monotonic() < deadline, api.log("kube-scheduler")[-2000:]
            time.sleep(0.05)
    theirs = written()
    for each in claims:
        patch(each, "/status", {"status": {"allocation": None, "reservedFor": None}})
        patch(each, "", {"metadata": {"finalizers": None}})
    for change in simulate(state_of(*served), build_engine(), NOW).journal:
        if change.kind is ResourceClaim:
            ours = to_manifest(change.obj)
            assert "annotations" not in ours["metadata"]
            patch(ours, "", {"metadata": {"finalizers": ours["metadata"]["finalizers"]}})
            patch(ours, "/status", {"status": ours["status"]})
    assert written() == theirs
