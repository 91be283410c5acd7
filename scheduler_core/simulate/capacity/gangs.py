"""Nodes are bought for one pod at a time, which a gang's all-or-nothing rule would forbid."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from scheduler_core.framework.engine import Engine
from scheduler_core.model.groups import PodGroup, PodGroupSpec
from scheduler_core.plugins.gangs import gang_named, key_of
from scheduler_core.state import ClusterState


def loosened_groups(state: ClusterState, engine: Engine) -> Iterator[PodGroup]:
    """With no minimum, for the gangs that have pods enough. Whole plans meet the real ones."""
    keys = {key_of(pod) for pod in state.waiting.values()} - {""}
    for key in sorted(keys) if PodGroup.__name__ in engine.add_ons else ():
        gang = gang_named(state, key)
        if gang.group and len(gang.pending) >= gang.lacking:
            yield replace(gang.group, spec=PodGroupSpec())


def in_whole_gangs(pods: set[str], state: ClusterState, engine: Engine) -> set[str]:
    """Of these waiting pods, leaves out those who are too few to start their gang."""
    if PodGroup.__name__ not in engine.add_ons:
        return pods
    gangs = {key: key_of(state.waiting[key]) for key in pods}
    sizes = Counter(gangs.values())
    short = {key for key, size in sizes.items() if key and size < gang_named(state, key).lacking}
    return {key for key in pods if gangs[key] not in short}
