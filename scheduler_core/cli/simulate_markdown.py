"""A simulation's result, as a short comment for a pull request."""

import re
from collections.abc import Iterator, Sequence

from scheduler_core.cli.terminal import printable
from scheduler_core.model.text import counted
from scheduler_core.simulate.autoscaled_wording import (
    LAUNCH_HEADER,
    REFUSAL_HEADER,
    WAIT_HEADER,
    launch_remarks,
    launch_rows,
    refusal_rows,
    refusals_that_matter,
    wait_rows,
)
from scheduler_core.simulate.causes import cause_text
from scheduler_core.simulate.outcome import Outcome
from scheduler_core.simulate.rollouts import RolloutResult
from scheduler_core.simulate.upgrade_wording import TITLES
from scheduler_core.simulate.verdict import by_workload
from scheduler_core.simulate.version_differences import UpgradeResult
from scheduler_core.versions.kubernetes import KubernetesVersion

MAX_ROWS = 10
_MAX_FIXES = 3
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$]")
# A mention, an issue reference or a link would be made of the rendered text, escaped or not.
_AUTOMATIC = re.compile(r"(?<=[@#])|(?<=:)(?=/)|(?<=www)(?=\.)")
_ZERO_WIDTH_SPACE = "&#8203;"


def to_markdown(
    outcome: Outcome, verdict: str, warnings: Sequence[str], version: KubernetesVersion
) -> str:
    result = "fails" if outcome.fails else "is not judged" if outcome.not_judged else "passes"
    if outcome.fits == "withNewNodes":
        result += ", with new nodes"
    blocks = [f"### kscheduler: this change {result}", _text(verdict)]
    notable = [r for r in outcome.rollouts if r.revised or r.why or len(r.timeline) > 1]
    notable.sort(key=lambda each: (not each.fails, each.outcome != "stalls"))
    rollouts = [
        (
            r.workload,
            r.outcome,
            f"{r.updated:,} of {r.wanted:,}",
            f"{r.old:,}",
            f"{r.pending:,}",
            r.why or r.skew,
        )
        for r in notable
    ]
    blocks += _table(("Workload", "Rollout", "Updated", "Old", "Pending", "Why"), rollouts)
    stalled = {each.owner for each in outcome.rollouts if each.fails}
    harmed = [
        (name, f"{len(group):,}", cause_text(group[0].cause, len(group)))
        for group in by_workload(outcome.casualties)
        if (name := group[0].reference) not in stalled
    ]
    blocks += _table(("Also harmed" if stalled else "Harmed", "Pods", "Why"), harmed)
    if found := outcome.autoscaling:
        header = "No new node for", *REFUSAL_HEADER[1:]
        blocks += _table(header, refusal_rows(refusals_that_matter(outcome)))
        blocks += _table(("New nodes of", *LAUNCH_HEADER[1:]), launch_rows(found.launches))
        blocks += map(_text, launch_remarks(found))
        blocks += _table(("Waits for new nodes", *WAIT_HEADER[1:]), wait_rows(found.waits))
    blocks += _differences(outcome.upgrade) if outcome.upgrade else ()
    blocks += _table(("Not judged", "Why"), [(u.object, u.why) for u in outcome.not_judged])
    for rollout in [each for each in notable if each.fixes][:_MAX_FIXES]:
        blocks += _fixes(rollout)
    if notes := [*warnings, *outcome.notes]:
        items = "\n".join(f"- {_text(note)}" for note in notes[:MAX_ROWS])
        blocks += f"<details><summary>{counted(len(notes), 'note')}</summary>", items, "</details>"
    blocks.append(f"<sub>{_text(version.sentence)}</sub>")
    return "\n\n".join(blocks) + "\n"


def _differences(upgrade: UpgradeResult) -> Iterator[str]:
    for effect, title in TITLES.items():
        reasons, left_out = upgrade.by_reason(effect, MAX_ROWS)
        rows = [
            (group[0].reference, f"{len(group):,}", str(group[0].before), str(group[0].after), why)
            for why, groups in reasons.items()
            for group in groups
        ]
        yield from _table((title, "Pods", "Best node now", "Afterwards", "Why"), rows)
        if left_out:
            yield f"And {counted(left_out, 'more pod')}."


def _fixes(rollout: RolloutResult) -> Iterator[str]:
    yield f"**What would mend {_text(rollout.name)}**"
    yield "\n".join(
        f"- {_text(' '.join([f'{fix.title}.', *fix.side_effects]))}"
        for fix in rollout.fixes[:_MAX_FIXES]
    )


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    if rows:
        lines = [header, ["---"] * len(header), *(map(_text, row) for row in rows[:MAX_ROWS])]
        yield "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    if len(rows) > MAX_ROWS:
        yield f"And {len(rows) - MAX_ROWS:,} more."


def _text(text: str) -> str:
    """Text from a cluster or a manifest must stay text."""
    return _AUTOMATIC.sub(_ZERO_WIDTH_SPACE, _MARKUP.sub(r"\\\g<0>", printable(text)))
