"""Matching waiting claims to existing PersistentVolumes, on every node."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.model.storage import PersistentVolume, PersistentVolumeClaim
from scheduler_core.plugins.volume_binding.supply import (
    Offer,
    form_of,
    reachable_rows,
    shelves,
    supply_of,
)
from scheduler_core.state.arrays import Ints, Mask, positions_in_runs, spans


class Matches(NamedTuple):
    """The volume that one claim would get on each node."""

    volumes: Sequence[PersistentVolume]
    chosen: Ints
    """A place in `volumes`, or one beyond the last for none."""

    @property
    def lacking(self) -> Mask:
        return self.chosen >= len(self.volumes)

    def get(self, row: int) -> PersistentVolume | None:
        return None if self.lacking[row] else self.volumes[self.chosen[row]]


def match_claims(cycle: Cycle, claims: Sequence[PersistentVolumeClaim]) -> list[Matches]:
    """Each claim in turn takes, on each node, the smallest volume that is still free."""
    found: list[Matches] = []
    for claim in claims:
        if volume := _reserved_for(cycle, claim):
            chosen = cycle.nodes.zeros + 1
            if not any(other.volumes and other.volumes[0] is volume for other in found):
                chosen[reachable_rows(cycle.nodes, volume.spec.node_affinity.required)] = 0
            found.append(Matches([volume], chosen))
        else:
            offer = supply_of(cycle.state, claim.class_name)
            rivals = [other.chosen for other in found if other.volumes is offer.volumes]
            found.append(Matches(offer.volumes, _smallest(cycle, offer, claim, rivals)))
    return found


def _smallest(cycle: Cycle, offer: Offer, claim: PersistentVolumeClaim, rivals: list[Ints]) -> Ints:
    places = offer.suiting(claim)
    places = places[np.argsort(offer.reaches[places], kind="stable")]
    # Among volumes with the same reach, only those that earlier claims took are passed by.
    places = places[positions_in_runs(offer.reaches[places]) <= len(rivals)]
    reaches = offer.reaches[places]
    rows = offer.rows[spans(offer.first_rows[reaches], offer.row_counts[reaches])]
    places = np.repeat(places, offer.row_counts[reaches])
    for taken in rivals:
        left = taken[rows] != places
        rows, places = rows[left], places[left]
    chosen = cycle.nodes.zeros + len(offer.volumes)
    np.minimum.at(chosen, rows, places)
    return chosen


def suitable_volumes(cycle: Cycle, claim: PersistentVolumeClaim) -> list[PersistentVolume]:
    """Smallest first. A volume that is reserved for the claim shuts all others out."""
    if volume := _reserved_for(cycle, claim):
        return [volume]
    offer = supply_of(cycle.state, claim.class_name)
    return [offer.volumes[place] for place in offer.suiting(claim).tolist()]


def _reserved_for(cycle: Cycle, claim: PersistentVolumeClaim) -> PersistentVolume | None:
    for volume in shelves(cycle.state)[claim.class_name, claim.key].values():
        reference = volume.spec.claim_ref
        ours = reference and (reference.uid in ("", claim.metadata.uid) or not claim.metadata.uid)
        if ours and volume.size_bytes >= claim.size_bytes and form_of(volume) == form_of(claim):
            return volume
    return None
