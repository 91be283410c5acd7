"""What every answer has: a verdict that owns up to its doubts, and to the scenario before it."""

from collections.abc import Iterable
from typing import TypeVar

from msgspec.structs import replace

from scheduler_core.model.text import listed
from scheduler_core.simulate.measures import ResultStruct
from scheduler_core.simulate.outcome import Unjudged
from scheduler_core.simulate.rehearsal import Rehearsal
from scheduler_core.simulate.scenario import Scenario
from scheduler_core.simulate.steps import describe
from scheduler_core.simulate.verdict import verdict_of


class ScenarioResult(ResultStruct, frozen=True):
    """How the scenario that a question follows ends by itself."""

    steps: list[str]
    verdict: str
    """Of what was judged."""
    fails: bool
    not_judged: list[Unjudged]
    new_nodes: list[str]


class _Verdict(ResultStruct, frozen=True):
    """A base of its own, so that these come first in the JSON."""

    verdict: str
    ok: bool


class Answer(_Verdict, frozen=True, kw_only=True):
    doubtful: bool = False
    """Whether it is not ok only because something was not judged."""
    not_judged: list[Unjudged] = []
    after: ScenarioResult | None = None
    notes: list[str] = []


A = TypeVar("A", bound=Answer)


def scenario_result(scenario: Scenario, rehearsal: Rehearsal) -> ScenarioResult:
    outcome, sandbox = rehearsal.outcome, rehearsal.simulation.sandbox
    return ScenarioResult(
        describe(scenario),
        verdict_of(scenario, replace(outcome, not_judged=[])),
        outcome.fails,
        outcome.not_judged,
        [name for name in sandbox.state.nodes.names if name not in sandbox.before.nodes.row],
    )


def concluded(answer: A, doubts: Iterable[Unjudged], after: ScenarioResult | None = None) -> A:
    """Adds what the answer rests on to its verdict. A failure still comes before a doubt."""
    doubts = (*(after.not_judged if after else ()), *doubts)
    untold = list({each.object: each for each in doubts if each not in answer.not_judged}.values())
    fails, verdict = not (answer.ok or answer.doubtful), answer.verdict
    if after and after.fails:
        fails, verdict = True, f"{verdict} The scenario itself fails. {after.verdict}"
    if untold:
        verdict += f" {'Also,' if fails or answer.doubtful else 'But'} {_cannot_judge(untold)}"
    doubtful = not fails and (answer.doubtful or bool(untold))
    return replace(
        answer,
        verdict=verdict,
        ok=not (fails or doubtful),
        doubtful=doubtful,
        not_judged=[*answer.not_judged, *untold],
        after=after,
    )


def _cannot_judge(doubts: list[Unjudged]) -> str:
    """Tells the commonest doubt, and counts the others."""
    by_cause: dict[str, list[str]] = {}
    for each in doubts:
        by_cause.setdefault(each.why, []).append(each.object)
    why, (first, *alike) = max(by_cause.items(), key=lambda pair: len(pair[1]))
    text = f"kscheduler cannot judge {'this' if first.isalnum() else first}: {why}."
    if alike:
        text += f" The same goes for {listed(alike)}."
    if more := len(doubts) - len(alike) - 1:
        text += f" Nor can it judge {more:,} more."
    return text
