"""The index that lists are drawn from, through changes and forks."""

from random import Random

import pytest

from kscheduler_ui.clusters.pod_index import PodIndex
from scheduler_core.model.pod import Pod
from scheduler_core.state import Delete, Put
from tests.support.build import node, object_of, pod, state_of


def contents(index):
    counts = index.statuses, index.namespaces, index.schedulers, index.workloads, index.unfinished
    return index.rows, counts


@pytest.mark.parametrize("seed", range(5))
def test_every_fork_equals_an_index_built_afresh(seed):
    random = Random(seed)
    first = state_of(node("n1"), *(pod(f"p{n}") for n in range(0, 20, 2)))
    lines = [(first, PodIndex(first, max_edits=6))]
    for _ in range(300):
        state, index = random.choice(lines)
        name, phase = f"p{random.randrange(20)}", random.choice(["Pending", "Running", "Failed"])
        new = object_of(pod(name, on=random.choice([None, "n1"]), status={"phase": phase}))
        state.apply(random.choice([Put(new), Put(new), Delete(Pod, new.key)]))
        index.set(new.key, state.objects.get(Pod, new.key))
        if random.random() < 0.03:
            lines.append((state.fork(), index.fork()))
        if random.random() < 0.1:
            assert contents(index) == contents(PodIndex(state))
    assert len(lines) > 1
    for state, index in lines:
        assert contents(index) == contents(PodIndex(state))
