"""The index that lists are drawn from, through changes and forks."""

from random import Random

import pytest

from kscheduler_ui.clusters.pod_index import PodIndex
from scheduler_core.model.pod import Pod
from scheduler_core.state import Delete, Put
from tests.support.build import node, object_of, pod, state_of


def contents(index):
    counts = index.statuses, index.namespaces, index.schedulers, index.workloads, index.unfinished
    return list(index.rows), counts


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


SORTED_BY = {
    "key": lambda row: row.key,
    "node": lambda row: row.node,
    "urgency": lambda row: row.urgency,
    "created": lambda row: -row.created,
    "cpu": lambda row: -row.cpu,
}


def any_pod(random):
    made = random.choice([{}, *({"creationTimestamp": f"202{n}-01-01T00:00:00Z"} for n in (4, 5))])
    return pod(
        f"p{random.randrange(60)}",
        on=random.choice([None, "n1", "N2", "n3"]),
        requests={"cpu": str(random.randint(1, 3))},
        meta=made | {"labels": {"app": random.choice("ab")}},
    )


@pytest.mark.parametrize("seed", range(3))
def test_any_slice_of_a_list_is_that_of_all_pods_filtered_and_sorted(seed):
    random, state = Random(seed), state_of(node("n1"))
    index = PodIndex(state, max_edits=12)
    for _ in range(200):
        new = object_of(any_pod(random))
        state.apply(random.choice([Put(new), Put(new), Delete(Pod, new.key)]))
        index.set(new.key, state.objects.get(Pod, new.key))
        rows, plain = index.rows, list(PodIndex(state).rows)
        if random.random() < 0.3:
            rows = rows.where("labels", lambda labels: ("app", "a") in labels)
            plain = [row for row in plain if row.pod.metadata.labels["app"] == "a"]
        if random.random() < 0.3:
            rows, plain = rows.where("node", bool), [row for row in plain if row.node]
        if random.random() < 0.3:
            rows = rows.containing("2")
            plain = [row for row in plain if "2" in row.key + row.node]
        order, start = random.choice(list(SORTED_BY)), random.randrange(len(plain) + 1)
        plain.sort(key=SORTED_BY[order])
        assert len(rows) == len(plain)
        assert rows.sorted_by(order)[start : start + 5] == plain[start : start + 5]
