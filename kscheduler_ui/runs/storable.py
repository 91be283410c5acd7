"""Cutting a run's request to the fields that scheduling uses, before it is stored."""

from typing import Any

import msgspec
from msgspec.structs import replace

from scheduler_core import InputError
from scheduler_core.framework.config import SchedulerConfig, dump_config
from scheduler_core.simulate.manifests import flattened, storable_manifest
from scheduler_core.simulate.scenario import Scenario, SchedulerChange, Step


def storable_scenario(scenario: Scenario) -> Scenario:
    """Raises InputError."""
    steps = []
    for index, step in enumerate(scenario.steps):
        try:
            steps.append(step if step.apply is None else Step(apply=storable_manifests(step.apply)))
        except InputError as error:
            raise error.within(field="" if error.obj else f"steps[{index}].apply") from None
    return replace(scenario, steps=tuple(steps), scheduler=storable_change(scenario.scheduler))


def storable_change(change: SchedulerChange) -> SchedulerChange:
    """Without extenders' TLS keys. Raises InputError."""
    if change.config is None:
        return change
    config = SchedulerChange(change.config).applied_to(SchedulerConfig())
    return replace(change, config=msgspec.json.decode(dump_config(config)))


def storable_manifests(documents: Any) -> tuple[dict[str, Any], ...]:
    """Raises InputError."""
    return tuple(map(storable_manifest, flattened(documents)))
