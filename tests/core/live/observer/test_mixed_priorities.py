"""Seeded bursts in which the order of the decisions cannot be read from the writes."""

import random

import pytest

from scheduler_core import build_engine
from scheduler_core.plugins.presets import PRESETS
from scheduler_core.state import ClusterState, Put
from scheduler_core.state.cluster import on_node
from tests.support.build import NOW, object_of
from tests.support.builders.observer import Script
from tests.support.cluster.observing import CLASSES, mixed_pods, unlike_nodes


def burst_of_mixed_priorities(seed):
    """Our engine plays a scheduler that falls behind, and whose writes overtake each other."""
    draw, script, engine = random.Random(seed), Script(*unlike_nodes(30)), build_engine()
    state, arriving = ClusterState(script.snapshot.objects), mixed_pods(150, seed)
    queue, writes = [], []
    while arriving or queue:
        for _ in range(min(draw.randint(1, 3), len(arriving))):
            queue.append(each := arriving.pop(0))
            each["spec"]["priority"] = CLASSES.get(each["spec"]["priorityClassName"], 0)
            script.put(each)
        queue.remove(each := max(queue, key=lambda each: each["spec"]["priority"]))
        state.apply(Put(waiting := object_of(each)))
        place = engine.decide(state, waiting, NOW, seed=seed).node
        state.apply(Put(on_node(waiting, place)))
        writes.insert(draw.randint(0, len(writes)), (each, place))
        if len(writes) > 8:
            script.bind(*writes.pop())
    for write in writes:
        script.bind(*write)
    return script


@pytest.mark.parametrize("seed", range(3))
def test_a_burst_of_mixed_priorities_agrees_with_the_right_config_only(seed):
    script = burst_of_mixed_priorities(seed)
    right, wrong = script.records(), script.observe(build_engine(PRESETS["bin-packing"]))
    assert len(right) == len(wrong) == 150
    # The order in which pods of different priorities were decided can only be guessed.
    assert sum(record.agreement == "best" for record in right) >= 145
    assert sum(record.agreement == "best" for record in wrong) < 50
