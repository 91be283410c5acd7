"""Playing a recording under two configs, and what comes of it, as plain data."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from scheduler_core.analysis.replay.meter import Course, Meter, sample_times
from scheduler_core.analysis.replay.player import Played, play
from scheduler_core.analysis.replay.recording import Recording
from scheduler_core.analysis.replay.script import Script
from scheduler_core.analysis.replay.wording import verdict
from scheduler_core.framework.engine import Engine
from scheduler_core.model.errors import InputError
from scheduler_core.model.text import counted, listed
from scheduler_core.simulate.measures import Data
from scheduler_core.simulate.simulation import Progress

MAX_PODS_LISTED = 200


class Waiting(Data, frozen=True):
    pod: str
    message: str


class Replay(Data, frozen=True):
    verdict: str
    ok: bool
    """False if the other config leaves more pods without a node."""
    other_name: str
    times: list[datetime]
    current: Course
    other: Course
    recorded: Course | None
    moved: int
    """Pods that the two configs first put on different nodes."""
    as_recorded: int
    """Pods that the current config first put where they really went, of `comparable`."""
    comparable: int
    pending_only_current: list[Waiting]
    pending_only_other: list[Waiting]
    notes: list[str]

    @property
    def courses(self) -> dict[str, Course]:
        """Under their fields' names."""
        named = {"current": self.current, "other": self.other, "recorded": self.recorded}
        return {name: course for name, course in named.items() if course}


def replay(
    recording: Recording,
    current: Engine,
    other: Engine,
    other_name: str = "the other config",
    *,
    seed: int = 0,
    progress: Progress | None = None,
) -> Replay:
    """Raises InputError."""
    if current.profiles.keys().isdisjoint(other.profiles):
        raise InputError(
            f"{other_name} has no profile for the schedulerName {listed(current.profiles, 3, 'or')}"
            f", only for {listed(other.profiles)}, so it would not get the same pods"
        )

    def stage(index: int) -> Progress:
        def hear(done: int, total: int) -> None:
            if progress:
                progress(100 * index + 100 * done // total, 100 * (2 + recording.observed))

        return hear

    script = Script(recording)
    ours = play(script, current, seed=seed, progress=stage(0))
    theirs = play(script, other, seed=seed, progress=stage(1))
    nodes = ours.first_nodes
    moved = sum(theirs.first_nodes.get(life, node) != node for life, node in nodes.items())
    matches = [life.bindings[0].node == node for life, node in nodes.items() if life.bindings]
    before, after = ours.course.totals, theirs.course.totals
    return Replay(
        verdict(before, after, other_name, moved),
        after.unplaced <= before.unplaced,
        other_name,
        sample_times(recording.start, recording.end),
        ours.course,
        theirs.course,
        _as_recorded(recording, script, stage(2)) if recording.observed else None,
        moved,
        sum(matches),
        len(matches),
        _pending_only(ours, theirs),
        _pending_only(theirs, ours),
        [
            *_unserved(script, {"the current config": current, other_name: other}),
            *(_idle_schedulers(script, ours) if recording.observed else ()),
            *dict.fromkeys([*current.warnings, *other.warnings]),
        ],
    )


def _as_recorded(recording: Recording, script: Script, progress: Progress) -> Course:
    state, lives = script.state.fork(), script.lives
    meter = Meter(script, state)
    for done, (time, change) in enumerate(recording.changes()):
        meter.advance_to(time)
        meter.see(change)
        state.apply(change)
        progress(done, len(recording.journal))
    return meter.finish(lives.preempted, lives.displaced, lives.lost)


def _pending_only(here: Played, there: Played) -> list[Waiting]:
    keys = sorted(here.messages.keys() - there.messages.keys())[:MAX_PODS_LISTED]
    return [Waiting(key, here.messages[key]) for key in keys]


def _idle_schedulers(script: Script, played: Played) -> Iterator[str]:
    """Such as live mode while it is off. That sets the recording apart from both replays."""
    active = {life.pod.scheduler_name for life in script.lives.all if life.bindings}
    for name, number in Counter(life.pod.scheduler_name for life in played.first_nodes).items():
        if name not in active:
            yield (
                f'The scheduler "{name}" bound no pod in the recording, so it may have been off. '
                f"With the current config, the replay placed {number:,} of its pods."
            )


def _unserved(script: Script, engines: dict[str, Engine]) -> Iterator[str]:
    pods = (life.pod for life in script.lives.all if not life.pod.spec.node_name)
    for scheduler, number in Counter(pod.scheduler_name for pod in pods).items():
        if lacking := [name for name, each in engines.items() if scheduler not in each.profiles]:
            where = "Neither config has a" if lacking[1:] else f"In {lacking[0]} there is no"
            yield (
                f'{where} profile "{scheduler}", so {counted(number, "pod")} of that scheduler '
                "did just as was recorded."
            )
