"""Messages that say why a gang can or cannot start."""

from collections import Counter

import numpy as np

from scheduler_core.model.text import amount_text, amounts_text, counted, listed, place_word
from scheduler_core.plugin_api import Decision, PodInfo
from scheduler_core.plugins.common.gangs import Gang
from scheduler_core.plugins.coscheduling.dry_run import Domain, GangPlacement

_NUMBERS = ("none", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_SHORT = "Insufficient "


def too_few(gang: Gang) -> str:
    exist = gang.present + len(gang.pending)
    gated = f", besides {len(gang.gated):,} gated" if gang.gated else ""
    return (
        f"only {exist:,} of its {gang.minimum:,} pods {'is' if exist == 1 else 'are'} there{gated}"
    )


def shortfall(gang: Gang, placement: GangPlacement) -> str:
    """`6 of 8 fit; the other two need 4 GPUs each`."""
    where = within(placement.domain)
    if placement.short_of:
        short = placement.short_of.items()
        asked, there = (amounts_text({r: pair[i] for r, pair in short}) for i in (0, 1))
        return f"its minResources are {asked}, and it could have {there}{where}"
    if placement.domain.key and not placement.domain.value:
        return f"no node has the label {placement.domain.key}"
    fit = gang.present + len(placement.nodes)
    rest = gang.minimum - fit
    misfits = placement.misfits[:rest]
    # Equal members share one decision.
    said = {key: _need(*misfit) for key, misfit in {id(m[1]): m for m in misfits}.items()}
    needs = Counter(said[id(decision)] for _, decision in misfits)
    lead = f"{fit:,} of {gang.minimum:,} {'fits' if fit == 1 else 'fit'}{where}"
    lead += ", even by preempting" * bool(placement.victims)
    if len(needs) > 1:
        return f"{lead}; {listed(_said(_number(n), n, *need) for need, n in needs.most_common())}"
    who = f"the other {_number(rest)}" if fit else "it" if rest == 1 else "they"
    return f"{lead}; {_said(who, rest, *next(iter(needs)))}"


def within(domain: Domain) -> str:
    return f" in the {place_word(domain.key)} {domain.value}" if domain.value else ""


def making_room(gang: Gang, placement: GangPlacement) -> str:
    lead = f"all {gang.minimum:,} fit{within(placement.domain)}"
    if placement.victims:
        return f"{lead} by preempting {counted(len(placement.victims), 'pod')}"
    gone = "has" if len(placement.awaited) == 1 else "have"
    return f"{lead} once {counted(len(placement.awaited), 'preempted pod')} {gone} left"


def _need(info: PodInfo, decision: Decision) -> tuple[bool, str]:
    """Whether it lacks only resources and which, or else what stops it on the nearest nodes."""
    blockers = decision.blockers
    if not blockers or blockers[0].stage in ("PreEnqueue", "PreFilter"):
        return False, blockers[0].caption if blockers else "there are no nodes"
    distance = sum(b.nodes * (100 if b.cause.unresolvable else 1) for b in blockers)
    nearest = distance == np.min(distance)
    there = sorted(
        (b for b in blockers if (b.nodes & nearest).any()), key=lambda b: -(b.nodes & nearest).sum()
    )
    if others := [b for b in there if not b.cause.reason.startswith(_SHORT)]:
        return False, others[0].caption
    row = int(np.argmax(there[0].nodes & nearest))
    names = dict.fromkeys(b.cause.reason.removeprefix(_SHORT) for b in there if b.nodes[row])
    return True, listed(amount_text(name, info.requests.get(name, 0)) for name in names)


def _said(who: str, pods: int, resources: bool, text: str) -> str:
    if resources:
        return f"{who} needs {text}" if pods == 1 else f"{who} need {text} each"
    return f"{who} {'is' if pods == 1 else 'are'} kept out ({text})"


def _number(number: int) -> str:
    return _NUMBERS[number] if number < len(_NUMBERS) else f"{number:,}"
