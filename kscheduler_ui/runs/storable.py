"""Cutting a run's request to the fields that scheduling uses, before it is stored."""

from typing import Any

import msgspec
from msgspec.structs import replace

from scheduler_core import InputError
from scheduler_core.framework.config import SchedulerConfig, dump_config
from scheduler_core.model.decoding import decode_object, to_manifest
from scheduler_core.model.kinds import model_of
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
    kept: list[dict[str, Any]] = []
    for document in documents:
        items = document.get("items") if isinstance(document, dict) else None
        kept += map(_storable, items if isinstance(items, list) else [document])
    return tuple(kept)


def _storable(manifest: object) -> dict[str, Any]:
    if not isinstance(manifest, dict):
        raise InputError("each manifest must be a mapping, with apiVersion and kind")
    version, kind = str(manifest.get("apiVersion") or ""), str(manifest.get("kind") or "")
    if kind and model_of(version, kind) is None:
        return {"apiVersion": version, "kind": kind}
    kept, spec = to_manifest(decode_object(manifest)), manifest.get("spec")
    # Its default is left out of `kept`, but to set it is not the same as to leave it.
    if isinstance(spec, dict) and spec.get("replicas") == 1:
        kept.setdefault("spec", {})["replicas"] = 1
    return kept
