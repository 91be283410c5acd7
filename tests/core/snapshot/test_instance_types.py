"""The instance types file, in both its forms, and what a cluster's nodes add to it."""

import json

import pytest
import yaml

from scheduler_core.controllers.autoscalers.common.catalog import catalog_of
from scheduler_core.model import instance_types as model
from scheduler_core.model.errors import InputError
from scheduler_core.snapshot.instance_types import instance_types_json, parse_instance_types
from tests.support.build import node, pod, state_of
from tests.support.builders.autoscalers import (
    forecast_of,
    instance_type,
    instance_types,
    node_pool,
    pool_node,
    rule,
)
from tests.support.builders.snapshots import as_bytes, loaded

AWS = "karpenter.k8s.aws/instance-"


def described(name, cpus, mib, interfaces=3, addresses=10, arch="x86_64", **more):
    cards = [{"NetworkCardIndex": 0, "MaximumNetworkInterfaces": interfaces}]
    return {
        "InstanceType": name,
        "SupportedUsageClasses": ["on-demand", "spot"],
        "ProcessorInfo": {"SupportedArchitectures": [arch], "Manufacturer": "Intel"},
        "VCpuInfo": {"DefaultVCpus": cpus},
        "MemoryInfo": {"SizeInMiB": mib},
        "NetworkInfo": {"Ipv4AddressesPerInterface": addresses, "NetworkCards": cards},
    } | more


T4 = {"Name": "T4", "Manufacturer": "NVIDIA", "Count": 1, "MemoryInfo": {"SizeInMiB": 16384}}
CHIP = {"Name": "Inferentia2", "Count": 1, "CoreInfo": {"Count": 2}}
M5 = described("m5.large", 2, 8192)
M5_4X = described("m5.4xlarge", 16, 65536, 8, 30)
GRAVITON = described("c6g.large", 2, 4096, arch="arm64")
GPU = described("g4dn.xlarge", 4, 16384, GpuInfo={"Gpus": [T4]})
NEURON = described("inf2.xlarge", 4, 16384, 4, 15, NeuronInfo={"NeuronDevices": [CHIP]})


def read(content):
    return parse_instance_types(as_bytes(content), "types.json")


def as_object(content):
    return instance_types(*json.loads(instance_types_json(read(content))))


def room(content, name, *manifests):
    found = catalog_of(state_of(as_object(content), *manifests)).types[name]
    return {resource: str(amount) for resource, amount in found.allocatable.items()}


# The figures are those of the list of instance types in Karpenter's manual.
@pytest.mark.parametrize(
    ("given", "cpu", "memory", "pods", "devices"),
    [
        (M5, "1930m", "6903Mi", "29", {}),
        (M5_4X, "15890m", "57691Mi", "234", {}),
        (GRAVITON, "1930m", "3055Mi", "29", {}),
        (GPU, "3920m", "14481Mi", "29", {"nvidia.com/gpu": "1"}),
        (
            NEURON,
            "3920m",
            "14162Mi",
            "58",
            {"aws.amazon.com/neuron": "1", "aws.amazon.com/neuroncore": "2"},
        ),
    ],
)
def test_an_ec2_type_has_the_room_that_karpenter_expects(given, cpu, memory, pods, devices):
    expected = {"cpu": cpu, "memory": memory, "pods": pods, "ephemeral-storage": "17408Mi"}
    assert room({"InstanceTypes": [given]}, given["InstanceType"]) == expected | devices


def test_an_ec2_type_has_karpenters_labels():
    (found,) = read([GPU]).types
    labels = {key.removeprefix(AWS): value for key, value in found.labels.items()}
    expected = {"category": "g", "family": "g4dn", "generation": "4", "size": "xlarge", "cpu": "4"}
    expected |= {"memory": "16384", "gpu-name": "t4", "gpu-manufacturer": "nvidia"}
    assert labels.items() >= (expected | {"gpu-count": "1", "kubernetes.io/arch": "amd64"}).items()
    assert "accelerator-name" not in labels


@pytest.mark.parametrize(
    "text",
    [
        yaml.safe_dump({"InstanceTypes": [M5, GPU]}),
        yaml.safe_dump([{"InstanceTypes": [M5], "NextToken": "x"}, {"InstanceTypes": [GPU]}]),
        json.dumps([M5, GPU]),
        f"{json.dumps(M5)}\n{json.dumps(GPU)}\n",
        json.dumps({"InstanceTypes": [M5, GPU]}).encode("utf-16"),
    ],
    ids=["yaml", "yaml-stream", "--query", "jq", "PowerShell"],
)
def test_each_way_that_the_aws_cli_prints(text):
    expected = read({"InstanceTypes": [M5, GPU]})
    assert read(text) == expected == read(instance_types_json(expected))


def test_a_type_is_offered_in_the_clusters_zones_and_only_as_it_is_sold():
    on_demand = M5 | {"SupportedUsageClasses": ["on-demand"]}
    blocks = GPU | {"SupportedUsageClasses": ["capacity-block"]}
    mac = described("mac2.metal", 8, 16384, arch="arm64_mac")
    types = as_object([on_demand, blocks, mac])
    catalog = catalog_of(state_of(types, node("n1", zone="a"), node("n2", zone="b")))
    assert [(o.type.name, o.zone, o.capacity_type) for o in catalog.offers] == [
        ("m5.large", zone, "on-demand") for zone in "ab"
    ]
    assert not catalog.zoned


def test_a_zones_own_price_goes_before_that_for_every_zone():
    offerings = [{"price": "0.2", "capacityType": "ON_DEMAND"}, {"zone": "b", "price": 0.3}]
    types = as_object([instance_type("medium", 4, 0) | {"offerings": offerings}])
    catalog = catalog_of(state := state_of(types, pool_node("n1"), pool_node("n2", zone="b")))
    assert [(offer.zone, offer.price) for offer in catalog.offers] == [("a", 0.2), ("b", 0.3)]
    assert [catalog.price_of(each) for each in state.nodes.objects] == [0.2, 0.3]


def real(name, kind, pods):
    amounts = {"cpu": "1900m", "memory": "7Gi", "pods": pods, "ephemeral-storage": "90Gi"}
    return pool_node(name, kind=kind, status={"capacity": amounts, "allocatable": amounts})


def test_nodes_correct_an_estimate_and_show_the_disk_and_max_pods_of_other_types():
    assert room([M5, M5_4X], "m5.large", real("n1", "m5.large", "20"))["memory"] == "7Gi"
    other = room([M5, M5_4X], "m5.4xlarge", real("n1", "m5.large", "20"))
    assert (other["ephemeral-storage"], other["pods"]) == ("90Gi", "234")
    assert room([M5, M5_4X], "m5.4xlarge", real("n1", "m5.large", "110"))["pods"] == "110"
    assert room([GPU], "g4dn.xlarge", real("n1", "g4dn.xlarge", "29"))["nvidia.com/gpu"] == "1"


def test_what_a_short_file_leaves_out():
    sized = {"name": "box", "capacity": {"cpu": 4, "memory": "16Gi", "nvidia.com/gpu": 1}}
    assert room([sized], "box") == {
        "cpu": "3920m",
        "memory": "14819Mi",
        "nvidia.com/gpu": "1",
        "pods": "110",
        "ephemeral-storage": "17408Mi",
    }
    exact = sized | {"allocatable": {"cpu": "3", "memory": "15Gi"}}
    found = room([exact], "box", real("n1", "box", "30"))
    assert [found[name] for name in ("cpu", "pods", "nvidia.com/gpu")] == ["3", "30", "1"]


@pytest.mark.parametrize("group", ["karpenter.k8s.aws", "eks.amazonaws.com"])
@pytest.mark.parametrize("listed", [True, False])
def test_a_pools_requirements_find_the_type_under_their_own_names(group, listed):
    pool = node_pool(
        "general",
        rule(f"{group}/instance-category", "m"),
        rule(f"{group}/instance-generation", "4", operator="Gt"),
        template={"nodeClassRef": {"group": group, "kind": "NodeClass", "name": "default"}},
    )
    tainted = {"taints": [{"key": "system", "effect": "NoSchedule"}]}
    managed = node(
        "n1", zone="a", labels={"node.kubernetes.io/instance-type": "m5.large"}, **tainted
    )
    types = [as_object([GRAVITON, M5])] * listed
    result = forecast_of(pool, managed, pod("web", requests={"cpu": "1"}), *types)
    assert [launch.instance_type for launch in result.launches] == ["m5.large"]


GOOD = instance_type("box", 4, 0.2, zones="a")


def sized(**amounts):
    return [GOOD | {"capacity": GOOD["capacity"] | amounts, "allocatable": {}}]


BAD = {
    "type box: is listed twice": [GOOD, GOOD],
    "type box: capacity.memory: is 8 bytes; give a unit": sized(memory=8),
    "type box: capacity.cpu: is 4000 cores; for millicores": sized(cpu=4000),
    "type box: capacity.cpu: is required": sized(cpu=0),
    "type box: capacity.gpu: is no resource": sized(gpu=1),
    "type box: allocatable.cpu: is 4, which is more than": [GOOD | {"capacity": {"cpu": 2}}],
    "type box: capacity.memory: '8GB' is not a quantity": sized(memory="8GB"),
    "type box: offering: is not a known field; did you mean offerings": [GOOD | {"offering": []}],
    "type box: offerings[1]: repeats on-demand in a": [GOOD | {"offerings": GOOD["offerings"] * 2}],
    "offerings[0].capacityType: must be one of": [GOOD | {"offerings": [{"capacityType": "low"}]}],
    "offerings[0].price: must be at least 0": [GOOD | {"offerings": [{"price": -1}]}],
    "must be written arm64": [GOOD | {"labels": {"kubernetes.io/arch": "aarch64"}}],
    "has 4 instance types, and the limit is 3": [GOOD | {"name": name} for name in "abcd"],
}
BAD_FILES = {
    "with no currency, not '$0.2'": [GOOD | {"offerings": [{"price": "$0.2"}]}],
    "entry 2: name: is required": [GOOD, {"capacity": {}}],
    "entry 1: must be a mapping, not text": ["m5.large"],
    "has no instance types": [],
    "must be a list of instance types, or": node("n1"),
    "NextToken: shows that this is only part": {"InstanceTypes": [M5], "NextToken": "x"},
    "type m5.large: VCpuInfo: is required": [{"InstanceType": "m5.large"}],
}


@pytest.mark.parametrize("problem", [*BAD, *BAD_FILES])
def test_a_bad_file_is_refused_with_the_place(problem, monkeypatch):
    monkeypatch.setattr(model, "MAX_TYPES", 3)
    with pytest.raises(InputError, match=r"^types\.json: ") as raised:
        read((BAD | BAD_FILES)[problem])
    assert problem in str(raised.value)


@pytest.mark.parametrize("problem", BAD)
def test_a_list_inside_a_dump_gets_the_same_checks(problem, monkeypatch):
    monkeypatch.setattr(model, "MAX_TYPES", 3)
    with pytest.raises(InputError) as raised:
        loaded([node("n1"), instance_types(*BAD[problem])])
    assert problem.removeprefix("type box: ") in str(raised.value)
