"""What the autoscalers will do, as text for a terminal."""

from collections import Counter
from collections.abc import Iterable

from scheduler_core.analysis.autoscale import Forecast
from scheduler_core.analysis.autoscaler_events import AutoscalerEvent
from scheduler_core.analysis.pod_forecast import Outcome, PodForecast
from scheduler_core.cli.layout import TerminalPage
from scheduler_core.model.text import counted, listed, money
from scheduler_core.simulate.launches import LaunchedNode, alike_pools

_MAX_ROWS = 30
_MAX_REASONS_IN_A_LIST = 4
_STYLES = {"good": "green", "warn": "yellow", "bad": "red"}
_SECTIONS: dict[str, tuple[Outcome, ...]] = {
    "Pods that get no node": ("refused", "stuck", "stranded", "ignored"),
    "Not judged": ("not judged",),
    "On their way, by the autoscaler's Events": ("incoming",),
}


def print_answer(page: TerminalPage, answer: PodForecast) -> None:
    page.line(answer.sentence, _STYLES[answer.tone], 2)


def print_listed_answer(
    page: TerminalPage, answer: PodForecast, lead: str = "", indent: int = 2
) -> None:
    """In a list, the pools' reasons follow at once."""
    several = len(answer.pools) > 1 or (answer.pools and answer.basis == "events")
    page.line(lead + (answer.heading if several else answer.sentence), _STYLES[answer.tone], indent)
    if several:
        print_pools(page, answer, indent + 2, _MAX_REASONS_IN_A_LIST)


def print_pools(
    page: TerminalPage, answer: PodForecast, indent: int = 2, most: int | None = None
) -> None:
    """Lines and not a table, as one long reason would pad all the others."""
    alike = alike_pools(answer.pools)
    shown = alike[:most]
    for each in shown:
        page.line(f"{each.names}: {each.why}", indent=indent)
    if more := sum(len(each.pools) or 1 for each in alike[len(shown) :]):
        page.line(f"and {counted(more, 'more pool')}: explain the pod to see all", "dim", indent)


def print_events(page: TerminalPage, events: Iterable[AutoscalerEvent]) -> None:
    for gist, event in events:
        page.line(f"{event.reporter}: {gist} ({event.message})", indent=2)


def print_forecast(result: Forecast) -> None:
    page = TerminalPage()
    page.line(result.verdict, "bold")
    for title, outcomes in _SECTIONS.items():
        pods = (pod for pod in result.pods if pod.outcome in outcomes)
        _by_answer(page, title, [p for p in pods if not p.is_coming or p.basis == "events"])
    rows = [
        (
            n.name,
            n.pool,
            n.instance_type,
            _pods(n.pods),
            f"stuck: {n.stuck}" if n.stuck else n.stage,
        )
        for n in result.incoming
    ]
    header = "Node", "Pool", "Type", "For", "State"
    page.titled_table("On their way", header, rows, most=_MAX_ROWS)
    _launches(page, "Launches", result.launches)
    _launches(page, "Later launches, once those have started", result.later)
    if result.notes:
        page.line()
    for note in result.notes:
        page.line(f"Note: {note}", "dim")


def _by_answer(page: TerminalPage, title: str, pods: list[PodForecast]) -> None:
    alike: dict[object, list[PodForecast]] = {}
    for pod in pods:
        alike.setdefault((pod.why, *pod.pools), []).append(pod)
    if alike:
        page.heading(title)
    for group in sorted(alike.values(), key=len, reverse=True)[:_MAX_ROWS]:
        page.line(listed((each.pod for each in group), 2), indent=2)
        print_listed_answer(page, group[0], indent=4)
    if (more := len(alike) - _MAX_ROWS) > 0:
        page.line(f"and {counted(more, 'more answer')}: see -o json", "dim", 2)


def _launches(page: TerminalPage, title: str, nodes: list[LaunchedNode]) -> None:
    """Nodes of one kind share a row."""
    counts, pods = Counter[tuple[str, ...]](), dict[tuple[str, ...], list[str]]()
    for node in nodes:
        price = "" if node.price is None else money(node.price)
        kind = node.pool, node.instance_type, node.zone, node.capacity_type, price
        counts[kind] += 1
        pods.setdefault(kind, []).extend(node.pods)
    rows = [(count, *kind, _pods(pods[kind])) for kind, count in counts.most_common()]
    header = "Nodes", "Pool", "Type", "Zone", "Capacity", "Price each", "For"
    page.titled_table(title, header, rows, numbers={0, 5}, most=_MAX_ROWS)


def _pods(keys: list[str]) -> str:
    return listed(keys, 1)
