"""How near `simulate nodes` comes to the cheapest plan: python -m benchmarks.node_plans"""

import math

from scheduler_core.analysis.capacity.nodes import plan_nodes
from tests.support.builders.capacity import cheapest_by_brute_force, small_case

CASES = 30


def excess(seed: int) -> float:
    """The share by which the plan for one small case costs more than it has to."""
    trials, question = small_case(seed)
    plan = plan_nodes(trials, question)
    best = cheapest_by_brute_force(trials, question, plan.cost) if plan.ok else None
    if best is None or best < plan.cost:
        print(f"seed {seed}: {plan.cost} against {best}. {plan.verdict}")
    if best is None:
        return math.inf
    return plan.cost / best - 1 if best else 0


if __name__ == "__main__":
    found = [excess(seed) for seed in range(CASES)]
    print(f"Optimal in {found.count(0)} of {CASES} cases; at worst {max(found):.1%} dearer.")
