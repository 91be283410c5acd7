"""Finds the device features that are not modelled, which leave a pod not judged."""

from collections.abc import Iterator, Mapping, Sequence

from scheduler_core.framework.not_judged import not_modelled
from scheduler_core.model.devices import (
    Device,
    DeviceClass,
    DeviceTaintRule,
    ResourceClaim,
    ResourceSlice,
)
from scheduler_core.plugins.dynamic_resources.request import Requests
from scheduler_core.plugins.dynamic_resources.selectors import DeviceView, evaluate
from scheduler_core.state import ClusterState


def doubts(
    claims: Sequence[ResourceClaim], requests: Requests, state: ClusterState
) -> Iterator[str]:
    for claim in claims:
        allocation = claim.status.allocation
        if paths := (allocation or claim.spec).unmodelled:
            yield not_modelled(f"its claim {claim.name}", paths)
        for held in allocation.devices.results if allocation else ():
            yield from _taints(state, held.driver, held.pool, held.device)
            yield from _taints_in_slices(state, held.driver, held.pool, held.device)
    for sub in requests.subrequests:
        if paths := state.objects.of(DeviceClass)[sub.class_name].spec.unmodelled:
            yield not_modelled(f"the DeviceClass {sub.class_name}", paths)
        selectors = sub.class_selectors + sub.selectors
        for view, reason in _unjudged_devices(state).items():
            # A selector that fails on a device may be reading the very field that was dropped.
            if all(evaluate(each, view) is not False for each in selectors):
                yield reason


def _unjudged_devices(state: ClusterState) -> dict[DeviceView, str]:
    def compute() -> dict[DeviceView, str]:
        ruled = bool(state.objects.of(DeviceTaintRule))
        slices = state.objects.of(ResourceSlice) if ruled else _marked_slices(state)
        return {
            DeviceView.of(each.spec.driver, device, None): reason
            for each in slices.values()
            for device in each.spec.devices
            if (reason := _reason(state, each, device))
        }

    return state.derive("unjudged devices", [ResourceSlice, DeviceTaintRule], compute)


def _reason(state: ClusterState, home: ResourceSlice, device: Device) -> str:
    driver, pool = home.spec.driver, home.spec.pool.name
    if paths := device.unmodelled + home.spec.unmodelled:
        return not_modelled(f"the device {driver}/{pool}/{device.name}", paths)
    return next(_taints(state, driver, pool, device.name), "")


def _taints(state: ClusterState, driver: str, pool: str, device: str) -> Iterator[str]:
    for rule in state.objects.of(DeviceTaintRule).values():
        if rule.taints(driver, pool, device):
            subject = f"the device {driver}/{pool}/{device}"
            yield not_modelled(subject, (f"a taint from the DeviceTaintRule {rule.name}",))


def _taints_in_slices(state: ClusterState, driver: str, pool: str, name: str) -> Iterator[str]:
    """A pod that joins a claim on a tainted device may be evicted at once."""
    for each in _marked_slices(state).values():
        if (each.spec.driver, each.spec.pool.name) == (driver, pool):
            for device in each.spec.devices:
                if device.name == name and "taints" in device.unmodelled:
                    yield _reason(state, each, device)


def _marked_slices(state: ClusterState) -> Mapping[str, ResourceSlice]:
    return state.objects.index(ResourceSlice, _is_marked)[True]


def _is_marked(each: ResourceSlice) -> Iterator[bool]:
    yield bool(each.spec.unmodelled) or any(device.unmodelled for device in each.spec.devices)
