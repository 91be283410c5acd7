import random

import pytest

from scheduler_core.state import ClusterState, Delete, Put
from scheduler_core.state.usage import MEASURED
from tests.support.build import NOW, node, object_of, pod
from tests.support.builders.metrics import node_use, pod_use, running


def columns(state):
    usage = state.usage
    lines = [usage.ages(NOW), usage.recent_pods]
    lines += [
        read(r) for read in (usage.used, usage.recent_requested, usage.expected) for r in MEASURED
    ]
    return [line.tolist() for line in lines]


@pytest.mark.parametrize("seed", range(5))
def test_columns_equal_those_built_from_scratch(seed):
    draw, states = random.Random(seed), [ClusterState()]
    for _ in range(250):
        where, name = f"n{draw.randrange(4)}", f"p{draw.randrange(8)}"
        cpu, age = f"{draw.randrange(3000)}m", draw.randrange(100)
        placed = pod(name, on=where, requests={"cpu": cpu}, status=running(age))
        obj = object_of(
            draw.choice([node(where), node_use(where, cpu, age=age), pod_use(name, cpu), placed])
        )
        state = draw.choice(states)
        state.apply(Delete(type(obj), obj.key) if draw.random() < 0.2 else Put(obj))
        if draw.random() < 0.05:
            states = [*states[-2:], state.fork()]
        if draw.random() < 0.5:
            assert columns(state) == columns(ClusterState(state.objects.all()))
