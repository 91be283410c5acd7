"""How often a node is overfilled when kscheduler and kube-scheduler share a burst of pods.

python -m benchmarks.contention [RUNS]
"""

import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.support.build import node, pod
from tests.support.cluster.control_plane import ControlPlane, control_plane
from tests.support.cluster.objects import ours
from tests.support.cluster.replica import replica
from tests.support.waiting import eventually

NODES, CPUS, PODS = 10, 4, 80


def overfilled_nodes(api: ControlPlane, clients: int) -> int:
    """Half the pods are ours. Both schedulers must be running."""
    api.create_all([node(f"n{number}", cpu=str(CPUS)) for number in range(NODES)])
    burst = [(ours, pod)[n % 2](f"p{n}", requests={"cpu": "1"}) for n in range(PODS)]
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(api.create, burst))

    def answered() -> list[str]:
        pods = api.call("GET", "/api/v1/pods")["items"]
        done = all(each["status"].get("conditions") for each in pods)
        return [each["spec"].get("nodeName") for each in pods] * done

    placed = Counter(filter(None, eventually(answered, period_seconds=0.3)))
    assert placed.total() >= NODES * CPUS
    return sum(count > CPUS for count in placed.values())


def main(runs: int) -> None:
    with control_plane() as api, api.scheduler(), replica(api, api.kubeconfig()) as scheduler:
        scheduler.reach("scheduling")
        for clients in (1, 8):
            found = []
            for _ in range(runs):
                with api.scratch():
                    found.append(overfilled_nodes(api, clients))
            print(f"{clients} creating at once: {found.count(0)} of {runs} runs clean, {found}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10)
