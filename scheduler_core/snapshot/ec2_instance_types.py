"""Instance types from what `aws ec2 describe-instance-types` prints."""

import math
from collections import Counter
from typing import Annotated

import msgspec

from scheduler_core.model.decoding import convert
from scheduler_core.model.ec2 import LABEL_PREFIX, allocatable_of, labels_from_name
from scheduler_core.model.instance_types import ON_DEMAND, SPOT, InstanceType, Offering
from scheduler_core.model.meta import Count, Labels, Name
from scheduler_core.model.node import ARCHITECTURE, OS
from scheduler_core.model.quantity import CPU, MEMORY, PODS, ResourceList, parse_quantity

NAME_KEY = "InstanceType"

_ARCHITECTURES = {"x86_64": "amd64", "arm64": "arm64"}
_GPUS = {"NVIDIA": "nvidia.com/gpu", "AMD": "amd.com/gpu", "Habana": "habana.ai/gaudi"}
_VM_OVERHEAD = 0.075
_GRAVITON_RESERVED_MIB = 64

_Rate = Annotated[float, msgspec.Meta(ge=0, le=1e6)]


class _Part(msgspec.Struct, frozen=True, rename="pascal"):
    pass


class _Memory(_Part, frozen=True):
    size_in_mib: Count = msgspec.field(name="SizeInMiB")


class _Cores(_Part, frozen=True):
    count: Count = 0


class _Device(_Part, frozen=True):
    name: str = ""
    manufacturer: str = "AWS"
    count: Count = 0
    memory_info: _Memory | None = None
    core_info: _Cores = _Cores()


class _Devices(_Part, frozen=True):
    gpus: tuple[_Device, ...] = ()
    accelerators: tuple[_Device, ...] = ()
    neuron_devices: tuple[_Device, ...] = ()


class _Processor(_Part, frozen=True):
    supported_architectures: tuple[str, ...]
    manufacturer: str = ""
    sustained_clock_speed_in_ghz: _Rate = 0


class _VCpus(_Part, frozen=True):
    default_v_cpus: Count


class _Card(_Part, frozen=True):
    network_card_index: Count = 0
    maximum_network_interfaces: Count = 0
    baseline_bandwidth_in_gbps: _Rate = 0


class _Efa(_Part, frozen=True):
    maximum_efa_interfaces: Count = 0


class _Network(_Part, frozen=True):
    maximum_network_interfaces: Count = 0
    ipv4_addresses_per_interface: Count = 0
    default_network_card_index: Count = 0
    network_cards: tuple[_Card, ...] = ()
    encryption_in_transit_supported: bool = False
    efa_info: _Efa = _Efa()

    @property
    def max_pods(self) -> int:
        """Each interface of the default card keeps one address, and two pods use the host's."""
        cards = {c.network_card_index: c.maximum_network_interfaces for c in self.network_cards}
        interfaces = cards.get(self.default_network_card_index, self.maximum_network_interfaces)
        addresses = self.ipv4_addresses_per_interface
        return interfaces * (addresses - 1) + 2 if interfaces and addresses else 0


class _Disks(_Part, frozen=True):
    total_size_in_gb: Count = msgspec.field(default=0, name="TotalSizeInGB")
    nvme_support: str = ""


class _EbsRates(_Part, frozen=True):
    maximum_bandwidth_in_mbps: Count = 0


class _Ebs(_Part, frozen=True):
    ebs_optimized_support: str = ""
    ebs_optimized_info: _EbsRates = _EbsRates()


class _Description(_Part, frozen=True):
    instance_type: Name
    v_cpu_info: _VCpus
    memory_info: _Memory
    processor_info: _Processor
    supported_usage_classes: tuple[str, ...] = (ON_DEMAND, SPOT)
    hypervisor: str = ""
    nitro_enclaves_support: str = ""
    network_info: _Network = _Network()
    instance_storage_info: _Disks = _Disks()
    ebs_info: _Ebs = _Ebs()
    gpu_info: _Devices = _Devices()
    inference_accelerator_info: _Devices = _Devices()
    neuron_info: _Devices = _Devices()


def from_description(data: object) -> InstanceType | None:
    """None for a type that cannot be a node, or is only sold in blocks. Raises InputError."""
    given = convert(data, _Description)
    known = map(_ARCHITECTURES.get, given.processor_info.supported_architectures)
    architecture = next(filter(None, known), "")
    sold = [kind for kind in (ON_DEMAND, SPOT) if kind in given.supported_usage_classes]
    if not (architecture and sold):
        return None
    labels = {ARCHITECTURE: architecture, OS: "linux"} | labels_from_name(given.instance_type)
    capacity = _capacity(given, architecture)
    return InstanceType(
        given.instance_type,
        labels | _labels(given),
        capacity,
        allocatable_of(capacity),
        tuple(Offering(capacity_type=kind) for kind in sold),
        estimated=True,
    )


def _capacity(given: _Description, architecture: str) -> ResourceList:
    memory = given.memory_info.size_in_mib - _GRAVITON_RESERVED_MIB * (architecture == "arm64")
    counts = Counter({PODS: given.network_info.max_pods})
    counts["vpc.amazonaws.com/efa"] = given.network_info.efa_info.maximum_efa_interfaces
    for gpu in given.gpu_info.gpus:
        if gpu.manufacturer in _GPUS:
            counts[_GPUS[gpu.manufacturer]] += gpu.count
    for device in given.neuron_info.neuron_devices:
        counts["aws.amazon.com/neuron"] += device.count
        counts["aws.amazon.com/neuroncore"] += device.count * device.core_info.count
    amounts = {
        CPU: given.v_cpu_info.default_v_cpus,
        MEMORY: f"{max(memory - math.ceil(memory * _VM_OVERHEAD), 0)}Mi",
        **+counts,
    }
    return {name: parse_quantity(str(amount)) for name, amount in amounts.items()}


def _labels(given: _Description) -> Labels:
    processor, network, disks = (
        given.processor_info,
        given.network_info,
        given.instance_storage_info,
    )
    ebs, bandwidth = (
        given.ebs_info,
        sum(c.baseline_bandwidth_in_gbps for c in network.network_cards),
    )
    values: dict[str, object] = {
        "cpu": given.v_cpu_info.default_v_cpus,
        "cpu-manufacturer": processor.manufacturer,
        "cpu-sustained-clock-speed-mhz": round(processor.sustained_clock_speed_in_ghz * 1000),
        "memory": given.memory_info.size_in_mib,
        "hypervisor": given.hypervisor,
        "tenancy": "default",
        "encryption-in-transit-supported": str(network.encryption_in_transit_supported),
        "nitro-enclaves-supported": str(given.nitro_enclaves_support == "supported"),
        "network-bandwidth": round(bandwidth * 1000),
        "local-nvme": disks.nvme_support != "unsupported" and disks.total_size_in_gb,
        "ebs-bandwidth": ebs.ebs_optimized_support == "default"
        and ebs.ebs_optimized_info.maximum_bandwidth_in_mbps,
    }
    accelerators = given.neuron_info.neuron_devices or given.inference_accelerator_info.accelerators
    for kind, devices in (("gpu", given.gpu_info.gpus), ("accelerator", accelerators)):
        for device in devices if len(devices) == 1 else ():
            for field in ("name", "manufacturer", "count"):
                values[f"{kind}-{field}"] = getattr(device, field)
            if kind == "gpu" and device.memory_info:
                values["gpu-memory"] = device.memory_info.size_in_mib
    return {LABEL_PREFIX + k: "-".join(str(v).lower().split()) for k, v in values.items() if v}
