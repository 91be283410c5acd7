"""What the autoscalers add to a what-if's verdict and tables."""

from collections.abc import Iterator, Sequence

from scheduler_core.model.text import counted, listed, money
from scheduler_core.simulate.autoscaled import Autoscaled, NoNode, Wait
from scheduler_core.simulate.launches import LaunchedNode, alike_pools, nodes_phrase, total_price
from scheduler_core.simulate.outcome import Outcome

LAUNCH_HEADER = "Pool", "Type", "Zone", "Capacity", "Nodes", "Price"
REFUSAL_HEADER = "Pods", "Pool", "Why"
WAIT_HEADER = "Workload", "Pods", "Down meanwhile", "Still running"


def autoscaling_sentences(outcome: Outcome) -> Iterator[str]:
    if (found := outcome.autoscaling) is None:
        return
    if refused := refusals_that_matter(outcome):
        yield _refusal_sentence(refused[0])
    elif not found.enabled and not all(pod.anyway for pod in outcome.unschedulable):
        yield "That is with the autoscaler switched off."
    if found.waits and outcome.ok:
        yield f"That needs {_needed(found)}."
    elif found.launches:
        others = "For other pods, the" if refused else "The"
        unhurried = " No pod has to wait for that." * outcome.ok
        yield f"{others} autoscaler would launch {_launches(found)}.{unhurried}"
    elif outcome.ok and any(pod.origin != "pending" for pod in outcome.placements):
        yield "It needs no node from the autoscaler."
    if not outcome.fails:
        yield from _meanwhile(found.waits)
    if outcome.ok:
        yield from _of_chance(found, outcome.orders.tried)


def refusals_that_matter(outcome: Outcome) -> list[NoNode]:
    """Without those of pods that are Pending anyway. The most pods first."""
    stalled = {each.owner for each in outcome.rollouts if each.fails}
    pods = {p.pod for p in outcome.unschedulable if not p.anyway or p.reference in stalled}
    refused = outcome.autoscaling.among(pods).refused if outcome.autoscaling else []
    return sorted(refused, key=lambda each: -len(each.pods))


def _refusal_sentence(group: NoNode) -> str:
    lead = "No pool would launch a node for" if group.pools else "The autoscaler would not help"
    return f"{lead} {counted(len(group.pods), 'pod')} ({group.why})."


def awaited(launches: Sequence[LaunchedNode]) -> str:
    """The nodes that some pods wait for."""
    return nodes_phrase(launches) if launches else "nodes that are coming anyway"


def launch_rows(launches: Sequence[LaunchedNode]) -> list[tuple[str, ...]]:
    """For `LAUNCH_HEADER`. Nodes that are alike share a row."""
    alike: dict[tuple[str, ...], list[LaunchedNode]] = {}
    for n in launches:
        alike.setdefault((n.pool, n.instance_type, n.zone, n.capacity_type), []).append(n)
    return [
        (*kind, f"{len(nodes):,}", "" if (price := total_price(nodes)) is None else money(price))
        for kind, nodes in sorted(alike.items())
    ]


def launch_remarks(found: Autoscaled) -> Iterator[str]:
    """What goes below the table of launches."""
    for why in dict.fromkeys(each.estimated for each in found.launches if each.estimated):
        yield f"These are an estimate: {why}."
    if found.anyway and (found.launches or found.waits):
        yield f"Not counted, as Pending pods get them anyway: {nodes_phrase(found.anyway)}."


def refusal_rows(refused: Sequence[NoNode]) -> list[tuple[str, ...]]:
    """For `REFUSAL_HEADER`. A group's pods are named in its first row."""
    rows: list[tuple[str, ...]] = []
    for group in refused:
        reasons = [(each.names, each.why) for each in alike_pools(group.pools)]
        for index, reason in enumerate(reasons or [("", group.why)]):
            rows.append(("" if index else listed(group.pods, 2), *reason))
    return rows


def wait_rows(waits: Sequence[Wait]) -> list[tuple[str, ...]]:
    return [(w.workload, f"{len(w.pods):,}", f"{w.down:,}", f"{w.left:,}") for w in waits]


def _needed(found: Autoscaled) -> str:
    parts = []
    if found.incoming:
        nodes = len(found.incoming)
        parts.append(f"{counted(nodes, 'node')} that {'is' if nodes == 1 else 'are'} on the way")
    if found.launches:
        parts.append(_launches(found))
    return listed(parts) or "a node that is launched anyway, for Pending pods"


def _launches(found: Autoscaled) -> str:
    whole = total_price(found.launches)
    if whole is None or found.price is None or whole == found.price:
        return nodes_phrase(found.launches)
    anyway = money(whole - found.price)
    return f"{nodes_phrase(found.launches)}, of which {anyway} would go to Pending pods anyway"


def _meanwhile(waits: Sequence[Wait]) -> Iterator[str]:
    if not (harmed := [each for each in waits if each.down]):
        return
    pods = counted(sum(each.down for each in harmed), "pod")
    if out := [each.name for each in harmed if not each.left]:
        yield f"While nodes start, {pods} would be down, and {listed(out, 2)} would have none left."
    else:
        whose = listed(each.name for each in harmed)
        whose = whose if len(harmed) < 3 else counted(len(harmed), "workload")
        yield f"While nodes start, {pods} of {whose} would be down."


def _of_chance(found: Autoscaled, tried: int) -> Iterator[str]:
    spend = found.spend
    if 0 < spend.orders < tried:
        yield f"Pods needed new nodes in only {spend.orders:,} of {tried:,} orders of events."
    if (spend.highest_price or 0) > (found.price or 0):
        # The price that is shown may include what Pending pods would cost anyway.
        what = "the price" if total_price(found.launches) == found.price else "the change's share"
        yield f"In other orders of events, {what} is up to {money(spend.highest_price or 0)}."
    elif spend.highest_price is None and spend.most_nodes > len(found.launches):
        yield f"In other orders of events, up to {counted(spend.most_nodes, 'node')} come."
