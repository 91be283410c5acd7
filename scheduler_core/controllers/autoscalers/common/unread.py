"""The objects of a cluster's autoscaler that the input lacks, or that may not be read."""

from scheduler_core.framework.not_judged import unread_of
from scheduler_core.model.autoscaler_signs import WITNESSES, kinds_implied_by
from scheduler_core.model.karpenter import NodeClaim, NodePool
from scheduler_core.model.snapshot import Unread
from scheduler_core.state import ClusterState
from scheduler_core.state.objects import Kind


def missed(state: ClusterState, kind: Kind) -> Unread | None:
    """Why objects of this kind are lacking, if the cluster shows that it has that autoscaler."""
    objects = state.objects
    for unread in unread_of(state, kind):
        if unread.only_late or (unread.except_in and objects.of(kind)):
            continue
        if unread.object_key or objects.of(NodePool if kind is NodeClaim else kind):
            return unread
        if any(objects.index(each, kinds_implied_by)[kind] for each in WITNESSES):
            return unread
    return None
