"""A victim whose replacement lands where it was is preempted again, and so on without end."""

import pytest

from scheduler_core import build_engine
from scheduler_core.analysis.replay.player import play
from scheduler_core.analysis.replay.script import Script
from scheduler_core.simulate import simulate
from tests.support.build import NOW, pod, state_of
from tests.support.builders.history import Past, nodes_of
from tests.support.builders.what_if import N1, apart, member, outcome_after

WEB = member("web-1", "n1")
LONER = pod("loner", priority=9, requests={"cpu": "2"}, affinity=apart("web"))


@pytest.fixture
def patience():
    """A progress callback that ends a run which would not end by itself."""
    steps = iter(range(20_000))
    return lambda done, total: next(steps, None) is not None or pytest.fail("it never ends")


def test_a_simulation_gives_up_on_the_preemptor_and_says_why(patience):
    waits = pod("waits", requests={"cpu": "3"})
    result = simulate(state_of(N1, WEB, LONER, waits), build_engine(), NOW, progress=patience)
    assert result.placements == {"default/web-1": "n1", "default/waits": "n1"}
    assert result.evictions == [("default/web-1", "n1", "default/loner")]
    outcome = outcome_after(result)
    assert [each.pod for each in outcome.unschedulable] == ["default/loner"]
    assert any("loner preempts default/web-1 again and again" in note for note in outcome.notes)


def test_a_replay_goes_on_and_tries_the_preemptor_again_later(patience):
    past = Past(N1, WEB)
    past.put(1, LONER)
    past.delete(5, "web-1")
    played = play(Script(past.recording()), build_engine(), progress=patience)
    assert played.metrics.series.pending[3] == 1
    assert nodes_of(played) == {"loner": "n1"}
