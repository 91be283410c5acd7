"""A plan as rows, for a spreadsheet."""

from collections.abc import Iterator

from scheduler_core.rebalance.plan import Plan


def table_of(plan: Plan) -> Iterator[list[str]]:
    yield ["pod", "workload", "strategy", "verdict", "from", "to", "why", "selectedBecause"]
    for entry in plan.candidates:
        facts = [entry.pod, entry.workload, entry.strategy, entry.verdict, entry.source]
        yield [*facts, entry.to or "", entry.why, entry.selected_because]
    for pod in plan.protected:
        yield [pod.pod, "", pod.strategy, "protected", pod.node, "", pod.why, ""]
