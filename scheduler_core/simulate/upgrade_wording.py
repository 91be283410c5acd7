"""An upgrade's result in words, for the verdict, the terminal and the page."""

from collections.abc import Iterator
from typing import Any

from scheduler_core.model.text import counted, listed
from scheduler_core.simulate.scenario import Upgrade
from scheduler_core.simulate.version_differences import Difference, Effect, UpgradeResult
from scheduler_core.versions.releases import KNOWN

TITLES: dict[Effect, str] = {
    "fitsNowhere": "Would fit nowhere when next scheduled",
    "nowFits": "Pending, and would now fit",
    "placedDifferently": "Would be placed differently when next scheduled",
}
"""The most important first."""
MINOR_VERSIONS = tuple(f"1.{minor}" for minor in sorted(KNOWN, reverse=True))
"""For a form to suggest."""

_WORKLOADS_NAMED = 2


def upgrade_phrase(step: Upgrade) -> str:
    gates = listed(step.choice.feature_gates.split(","))
    if not step.to:
        return f"set {gates or 'feature gates'}"
    return f"upgrade to {step.to}" + f" with {gates}" * bool(gates)


def versions_phrase(result: UpgradeResult) -> str:
    """As in "1.36.3 with A=true instead of 1.34.3"."""
    old, new = result.source, result.to
    gates = _gates(new, old)
    if old["version"] == new["version"]:
        return f"{new['version']}{gates}"
    return f"{new['version']}{gates} instead of {old['version']}"


def upgrade_verdict(result: UpgradeResult) -> str:
    under = f"Under Kubernetes {versions_phrase(result)}"
    nowhere, fitting, moved = map(result.having, TITLES)
    also = [f"{counted(len(fitting), 'Pending pod')} would now fit"] if fitting else []
    if moved:
        when = "" if nowhere else " when next scheduled"
        also.append(f"{_pods(moved, result)} would be placed differently{when}")
    if waiting := [each for each in moved if each.needs_node]:
        also.append(f"{_pods(waiting, result)} would have to wait for a new node")
    if nowhere:
        reasons = {each.why for each in nowhere}
        why = f": {reasons.pop()}" if len(reasons) == 1 else ""
        rest = f" Also, {listed(also)}." * bool(also)
        return (
            f"{under}, {_pods(nowhere, result)} would fit nowhere when next scheduled{why}.{rest}"
        )
    if not also:
        whom = "every pod" if result.compared == result.pods else "every workload"
        return f"{under}, {whom} would be scheduled as it is now."
    return f"{under}, no pod would lose its place: {listed(also)}."


def coverage_notes(result: UpgradeResult) -> Iterator[str]:
    if result.compared < result.pods:
        yield (
            f"{result.compared:,} of {counted(result.pods, 'pod')} were tried under both "
            "versions, and only those are listed. Replicas are left out first."
        )


def _gates(version: dict[str, Any], other: dict[str, Any]) -> str:
    own = version["featureGates"].items() - other["featureGates"].items()
    settings = sorted(f"{gate}={str(on).lower()}" for gate, on in own)
    return f" with {listed(settings)}" * bool(settings)


def _pods(pods: list[Difference], result: UpgradeResult) -> str:
    """Without a number if only some replicas were tried."""
    workloads = list(dict.fromkeys(each.reference for each in pods))
    names = [each.rpartition("/")[2] for each in workloads]
    few = len(names) <= _WORKLOADS_NAMED and len(set(names)) == len(names)
    if all(each.workload.startswith("Pod/") for each in pods):
        return (
            f"the pod{'s' * (len(pods) > 1)} {listed(names)}" if few else counted(len(pods), "pod")
        )
    number = counted(len(pods), "pod") if result.compared == result.pods else "pods"
    return f"{number} of {listed(names) if few else counted(len(names), 'workload')}"
