"""Static binding: matching unbound PVCs to existing PVs, on every node."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.model.storage import PersistentVolume, PersistentVolumeClaim
from scheduler_core.plugins.volume_binding.pv_index import (
    AvailablePVs,
    available_pvs,
    bindable_pvs,
    mode_and_attributes,
    reachable_rows,
)
from scheduler_core.state.arrays import Ints, Mask, positions_in_runs, spans


class PVMatches(NamedTuple):
    """The PV that one PVC would get on each node."""

    volumes: Sequence[PersistentVolume]
    chosen: Ints
    """A place in `volumes`, or one beyond the last for none."""

    @property
    def lacking(self) -> Mask:
        return self.chosen >= len(self.volumes)

    def get(self, row: int) -> PersistentVolume | None:
        return None if self.lacking[row] else self.volumes[self.chosen[row]]


def match_pvcs(cycle: Cycle, pvcs: Sequence[PersistentVolumeClaim]) -> list[PVMatches]:
    """Each PVC in turn takes, on each node, the smallest PV that is still free."""
    found: list[PVMatches] = []
    for pvc in pvcs:
        if volume := _reserved_for(cycle, pvc):
            chosen = cycle.nodes.zeros + 1
            if not any(other.volumes and other.volumes[0] is volume for other in found):
                chosen[reachable_rows(cycle.nodes, volume.spec.node_affinity.required)] = 0
            found.append(PVMatches([volume], chosen))
        else:
            available = available_pvs(cycle.state, pvc.class_name)
            earlier = [other.chosen for other in found if other.volumes is available.volumes]
            found.append(PVMatches(available.volumes, _smallest(cycle, available, pvc, earlier)))
    return found


def _smallest(
    cycle: Cycle, available: AvailablePVs, pvc: PersistentVolumeClaim, earlier: list[Ints]
) -> Ints:
    places = available.matching(pvc)
    places = places[np.argsort(available.affinities[places], kind="stable")]
    # Of PVs with the same node affinity, only those that earlier PVCs took can be skipped.
    places = places[positions_in_runs(available.affinities[places]) <= len(earlier)]
    affinities = available.affinities[places]
    rows = available.rows[spans(available.first_rows[affinities], available.row_counts[affinities])]
    places = np.repeat(places, available.row_counts[affinities])
    for taken in earlier:
        left = taken[rows] != places
        rows, places = rows[left], places[left]
    chosen = cycle.nodes.zeros + len(available.volumes)
    np.minimum.at(chosen, rows, places)
    return chosen


def suitable_volumes(cycle: Cycle, pvc: PersistentVolumeClaim) -> list[PersistentVolume]:
    """The PVs that satisfy a PVC, smallest first. One reserved for it excludes all others."""
    if volume := _reserved_for(cycle, pvc):
        return [volume]
    available = available_pvs(cycle.state, pvc.class_name)
    return [available.volumes[place] for place in available.matching(pvc).tolist()]


def _reserved_for(cycle: Cycle, pvc: PersistentVolumeClaim) -> PersistentVolume | None:
    for volume in bindable_pvs(cycle.state)[pvc.class_name, pvc.key].values():
        reference = volume.spec.claim_ref
        ours = reference and (reference.uid in ("", pvc.metadata.uid) or not pvc.metadata.uid)
        if (
            ours
            and volume.size_bytes >= pvc.size_bytes
            and mode_and_attributes(volume) == mode_and_attributes(pvc)
        ):
            return volume
    return None
