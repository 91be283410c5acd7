"""Replays a recording under two configs or versions, and compares the results."""

from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from scheduler_core.analysis.replay.metrics import MetricsRecorder, RunMetrics, sample_times
from scheduler_core.analysis.replay.player import Player, PlayResult
from scheduler_core.analysis.replay.recording import Recording
from scheduler_core.analysis.replay.script import Script
from scheduler_core.analysis.replay.wording import interim, verdict
from scheduler_core.framework.engine import Engine
from scheduler_core.model.errors import InputError
from scheduler_core.model.text import counted, listed
from scheduler_core.model.workloads import workload_of
from scheduler_core.simulate.measures import ResultStruct, measure
from scheduler_core.simulate.sandbox import Progress
from scheduler_core.simulate.scenario import Upgrade
from scheduler_core.versions.kubernetes import KubernetesVersion

MAX_PODS_LISTED = 200
CURRENT_CONFIG = "the current config"
_PARTS = 20


class StillPending(ResultStruct, frozen=True):
    """A pod that is Pending at the end, with its scheduler's message."""

    pod: str
    message: str


class PlacedOtherwise(ResultStruct, frozen=True):
    """A pod's first node on each side. None if it never got one."""

    pod: str
    workload: str
    """As `Kind/name`."""
    current: str | None
    other: str | None


class Replay(ResultStruct, frozen=True):
    """The comparison of two configs, as plain data that can be stored."""

    verdict: str
    ok: bool
    """False if the other config leaves more pods without a node."""
    other_name: str
    times: list[datetime]
    current: RunMetrics
    other: RunMetrics
    recorded: RunMetrics | None
    moved: int
    """Pods that the two configs first put on different nodes."""
    as_recorded: int
    """Pods that the current config first put where they really went, of `comparable`."""
    comparable: int
    pending_only_current: list[StillPending]
    pending_only_other: list[StillPending]
    notes: list[str]
    current_name: str = CURRENT_CONFIG
    other_kubernetes: dict[str, Any] | None = None
    """The other side's version, if one was chosen for it."""
    never_placed: int = 0
    """Pods that got a node on the current side, and never on the other."""
    differences: list[PlacedOtherwise] = []
    """Those pods, then the ones that only the other side placed, then the rest as they came."""

    @property
    def headings(self) -> dict[str, str]:
        """Short names for the two sides."""
        current = "current" if self.current_name == CURRENT_CONFIG else self.current_name
        return {"current": current, "other": self.other_name}

    @property
    def courses(self) -> dict[str, RunMetrics]:
        """Under their fields' names."""
        named = {"current": self.current, "other": self.other, "recorded": self.recorded}
        return {name: metrics for name, metrics in named.items() if metrics}


def replay(
    recording: Recording,
    current: Engine,
    other: Engine,
    other_name: str = "the other config",
    *,
    upgrade: Upgrade | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    so_far: Callable[[str], None] = lambda answer: None,
) -> Replay:
    """`upgrade` is the other side's version. Raises InputError.

    `so_far` is told how the sides compare at the time that both have reached.
    """
    if current.profiles.keys().isdisjoint(other.profiles):
        raise InputError(
            f"{other_name} has no profile for the schedulerName {listed(current.profiles, 3, 'or')}"
            f", only for {listed(other.profiles)}, so it would not get the same pods"
        )

    percents = [0] * (2 + recording.observed)

    def stage(index: int) -> Progress:
        def report(done: int, total: int) -> None:
            percents[index] = max(percents[index], 100 * done // total)
            if progress:
                progress(sum(percents), 100 * len(percents))

        return report

    script = Script(recording)
    others = script.under(upgrade.choice) if upgrade else script
    sides = Player(script, current, seed, stage(0)), Player(others, other, seed, stage(1))
    for answer in _side_by_side(sides, script, other_name):
        so_far(answer)
    ours, theirs = (side.play() for side in sides)
    nodes = ours.first_nodes
    moved = sum(theirs.first_nodes.get(life, node) != node for life, node in nodes.items())
    matches = [life.bindings[0].node == node for life, node in nodes.items() if life.bindings]
    pods = [life.pod for life in script.lifecycles.all if not life.pod.spec.node_name]
    before, after = ours.metrics.totals, theirs.metrics.totals
    first, last, chosen = script.state.version, ours.state.version, others.state.version
    current_name = CURRENT_CONFIG
    if upgrade and upgrade.to and {first.release, last.release} != {chosen.release}:
        same = first.release == last.release
        current_name = f"Kubernetes {first.release}" if same else "the recorded versions"
    return Replay(
        verdict(before, after, other_name, moved, upgrade=upgrade is not None),
        after.unplaced <= before.unplaced,
        other_name,
        sample_times(recording.start, recording.end),
        ours.metrics,
        theirs.metrics,
        _as_recorded(recording, script, stage(2)) if recording.observed else None,
        moved,
        sum(matches),
        len(matches),
        _pending_only(ours, theirs),
        _pending_only(theirs, ours),
        [
            *_missing_profiles(script, {CURRENT_CONFIG: current, other_name: other}),
            *(_idle_schedulers(script, ours) if recording.observed else ()),
            *dict.fromkeys([*current.warnings_about(pods), *other.warnings_about(pods)]),
            *_version_notes(first, last, chosen if upgrade and upgrade.to else None),
        ],
        current_name,
        chosen.to_json() if upgrade else None,
        len(nodes.keys() - theirs.first_nodes.keys()),
        _differences(script, ours, theirs),
    )


def _side_by_side(sides: tuple[Player, Player], script: Script, name: str) -> Iterator[str]:
    """Plays both in turn, up to the last of a few times, and compares them at each."""
    whole = script.end - script.start
    for number in range(1, _PARTS if whole else 1):
        played = whole * number / _PARTS
        for side in sides:
            side.run(script.start + played)
        ours, theirs = (measure(side.state, script.per_gpu) for side in sides)
        yield interim(ours, theirs, name, played, whole)


def _differences(script: Script, ours: PlayResult, theirs: PlayResult) -> list[PlacedOtherwise]:
    found = [
        PlacedOtherwise(life.pod.key, "/".join(workload_of(life.pod)), here, there)
        for life in script.lifecycles.all
        if (here := ours.first_nodes.get(life)) != (there := theirs.first_nodes.get(life))
    ]
    found.sort(key=lambda each: (each.other is not None, each.current is not None))
    return found[:MAX_PODS_LISTED]


def _version_notes(
    first: KubernetesVersion, last: KubernetesVersion, chosen: KubernetesVersion | None
) -> Iterator[str]:
    if first.release != last.release:
        who = "Only the current side follows" if chosen else "Both sides follow"
        yield (
            f"The cluster went from Kubernetes {first.release} to {last.release} in this time. "
            f"{who} that."
        )
    # That of the first is shown with every answer.
    yield from sorted({each.caveat for each in (last, chosen) if each} - {"", first.caveat})


def _as_recorded(recording: Recording, script: Script, progress: Progress) -> RunMetrics:
    state, lifecycles = script.state.fork(), script.lifecycles
    recorder = MetricsRecorder(script, state)
    for done, (time, change) in enumerate(recording.changes()):
        recorder.advance_to(time)
        recorder.observe(change)
        state.apply(change)
        progress(done, len(recording.journal))
    return recorder.finish(lifecycles.preempted, lifecycles.displaced, lifecycles.lost)


def _pending_only(here: PlayResult, there: PlayResult) -> list[StillPending]:
    keys = sorted(here.messages.keys() - there.messages.keys())[:MAX_PODS_LISTED]
    return [StillPending(key, here.messages[key]) for key in keys]


def _idle_schedulers(script: Script, played: PlayResult) -> Iterator[str]:
    """Notes on schedulers that bound nothing in the recording, such as live mode while off."""
    active = {life.pod.scheduler_name for life in script.lifecycles.all if life.bindings}
    for name, number in Counter(life.pod.scheduler_name for life in played.first_nodes).items():
        if name not in active:
            yield (
                f'The scheduler "{name}" bound no pod in the recording, so it may have been off. '
                f"With the current config, the replay placed {number:,} of its pods."
            )


def _missing_profiles(script: Script, engines: dict[str, Engine]) -> Iterator[str]:
    pods = (life.pod for life in script.lifecycles.all if not life.pod.spec.node_name)
    for scheduler, number in Counter(pod.scheduler_name for pod in pods).items():
        if lacking := [name for name, each in engines.items() if scheduler not in each.modelled]:
            where = "Neither config has a" if lacking[1:] else f"In {lacking[0]} there is no"
            yield (
                f'{where} profile "{scheduler}", so {counted(number, "pod")} of that scheduler '
                "did just as was recorded."
            )
