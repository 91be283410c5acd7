"""Matching waiting claims to existing PersistentVolumes, on every node."""

from collections import Counter
from collections.abc import Iterator, Sequence

from scheduler_core.framework.cycle import Cycle
from scheduler_core.model.selectors import NodeSelector, matches
from scheduler_core.model.storage import PersistentVolume, PersistentVolumeClaim
from scheduler_core.state.arrays import rows_of

Matches = dict[int, PersistentVolume]
"""The volume that one claim would get, by node row."""


def match_claims(cycle: Cycle, claims: Sequence[PersistentVolumeClaim]) -> list[Matches]:
    """Each claim in turn takes, on each node, the smallest volume that is still free."""
    found: list[Matches] = []
    for claim in claims:
        chosen: Matches = {}
        alike: Counter[NodeSelector | None] = Counter()
        for volume in suitable_volumes(cycle, claim):
            reach = volume.spec.node_affinity.required
            alike[reach] += 1
            # Among volumes with the same reach, only those that earlier claims took are passed by.
            if alike[reach] <= len(found) + 1:
                for row in reachable_rows(cycle, volume):
                    if row not in chosen and all(other.get(row) is not volume for other in found):
                        chosen[row] = volume
        found.append(chosen)
    return found


def suitable_volumes(cycle: Cycle, claim: PersistentVolumeClaim) -> list[PersistentVolume]:
    """Smallest first. A volume that is reserved for the claim shuts all others out."""
    shelves = cycle.state.objects.index(PersistentVolume, _shelf)
    for volume in shelves[claim.class_name, claim.key].values():
        reference = volume.spec.claim_ref
        ours = reference and (reference.uid in ("", claim.metadata.uid) or not claim.metadata.uid)
        if ours and _fits(volume, claim):
            return [volume]
    selector = claim.spec.selector.compiled() if claim.spec.selector else ()
    modes = set(claim.spec.access_modes)
    free = [
        volume
        for volume in shelves[claim.class_name, None].values()
        if _fits(volume, claim)
        and modes.issubset(volume.spec.access_modes)
        and matches(selector, volume.metadata.labels)
    ]
    return sorted(free, key=lambda volume: (volume.size_bytes, volume.name))


def free_volumes(cycle: Cycle, class_name: str) -> list[PersistentVolume]:
    return list(cycle.state.objects.index(PersistentVolume, _shelf)[class_name, None].values())


def reachable_rows(cycle: Cycle, volume: PersistentVolume) -> Sequence[int]:
    reach, labels = volume.spec.node_affinity.required, cycle.nodes.labels
    if reach is None:
        return range(len(cycle.nodes))
    if len(reach.node_selector_terms) == 1:
        term = reach.node_selector_terms[0]
        if term.match_expressions and not term.flaw:
            return labels.rows_matching(term.match_expressions)
    return rows_of(labels.matching_any(reach, labels_only=True))


def _fits(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    return (
        volume.size_bytes >= claim.size_bytes
        and volume.spec.volume_mode == claim.spec.volume_mode
        and volume.spec.volume_attributes_class_name == claim.spec.volume_attributes_class_name
    )


def _shelf(volume: PersistentVolume) -> Iterator[tuple[str, str | None]]:
    """Files a volume under its class and the claim it is reserved for, if it can still be had."""
    reference = volume.spec.claim_ref
    if volume.metadata.deletion_timestamp:
        return
    if reference:
        yield volume.class_name, f"{reference.namespace}/{reference.name}"
    elif volume.status.phase == "Available":
        yield volume.class_name, None
