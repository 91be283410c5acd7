"""What more pods, and more nodes, add to the time of a decision."""

from collections.abc import Iterator

from benchmarks.speed.figures import Figure, Setup
from benchmarks.speed.race import simulate_ms
from benchmarks.speed.workloads import cluster

_RUNS = 3


def measure(setup: Setup) -> Iterator[Figure]:
    nodes, tenth = setup.nodes, max(5, setup.nodes // 10)

    def best_ms(workload: str, nodes: int, pods_a_node: int) -> float:
        objects = cluster(workload, nodes, pods_a_node * nodes, setup.scaled(2_000))
        dump = objects.write(setup.folder / "growth.json")
        return min(simulate_ms(dump) for _ in range(_RUNS))

    for workload in setup.workloads:
        usual = best_ms(workload, nodes, 3)
        crowded, small = best_ms(workload, nodes, 30), best_ms(workload, tenth, 3)
        yield Figure("ten times the pods", crowded / usual, "times", at_most=1.5).about(workload)
        yield Figure("ten times the nodes", usual / small, "times", at_most=12).about(workload)
