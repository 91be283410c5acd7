from datetime import timedelta

import pytest
from msgspec.structs import replace

from scheduler_core import InputError, build_engine
from scheduler_core.analysis.replay import Recording, from_dump, replay
from scheduler_core.analysis.replay.player import play
from scheduler_core.analysis.replay.script import Script
from scheduler_core.demo.world import DEMO_CONFIG, DemoWorld
from scheduler_core.model.pod import Pod
from scheduler_core.model.storage import PersistentVolume
from scheduler_core.plugins.presets import with_preset
from scheduler_core.state import Delete, Put
from tests.support.build import NOW, engine_of, node, snapshot_of
from tests.support.builders.history import (
    PACKING,
    SPREADING,
    Past,
    at,
    fragmenting,
    nodes_of,
    task,
)


@pytest.fixture(scope="module")
def demo():
    return DemoWorld(NOW).past


def test_the_verdict_and_the_series():
    result = fragmenting().compare()
    assert result.verdict == (
        "Switching to packing has pods wait 30 min less in all and leaves no pod without a node."
    )
    assert result.current == result.recorded
    assert result.current.series.pending == [0] * 10 + [1] * 30 + [0] * 81
    assert result.current.series.waited_seconds[25] == 900
    assert result.other.series.nodes_in_use[:11] == [0, *[1] * 9, 2]
    assert (result.ok, result.times[40]) == (True, at(40))


def test_more_pods_without_a_node_is_not_ok():
    past = fragmenting()
    del past.journal[-2:]
    result = replay(past.recording(), PACKING, SPREADING, "spreading")
    assert not result.ok
    assert result.verdict.startswith("Switching to spreading leaves 1 more pod without a node (1, ")
    [waiting] = result.pending_only_other
    assert (waiting.pod, "2 Insufficient cpu" in waiting.message) == ("default/big", True)
    assert result.pending_only_current == []


def test_no_difference_is_said_plainly():
    assert "moves no pod and makes no difference" in fragmenting().compare(SPREADING).verdict
    assert Past(node("a")).compare().verdict.startswith("No pod needed a node")


def test_stranded_gpus():
    past = Past(node("a", extra={"nvidia.com/gpu": "2"}))
    trainer = task("trainer", 2)
    trainer["spec"]["containers"][0]["resources"]["requests"]["nvidia.com/gpu"] = "1"
    past.put(1, trainer)
    past.put(3, task("web", 1))
    assert past.play().metrics.series.stranded_gpus[:5] == [0, 0, 0, 1, 1]


def test_a_config_for_other_pods_is_refused():
    with pytest.raises(InputError, match="no profile for the schedulerName default-scheduler"):
        fragmenting().compare(engine_of(profiles=[{"schedulerName": "other"}]))


def test_a_scheduler_that_was_off_is_pointed_out():
    past = Past(node("a"))
    past.put(1, task("web", 1))
    assert 'The scheduler "default-scheduler" bound no pod' in past.compare().notes[0]
    assert fragmenting().compare().notes == []


def test_a_clock_that_was_set_back():
    past = Past(node("a"))
    past.put(10, task("huge", 9))
    past.put(4, task("huger", 10))
    assert past.compare().recorded.totals.waited_seconds == 2 * 110 * 60


def test_progress_only_goes_forward():
    heard = []
    replay(fragmenting().recording(), SPREADING, PACKING, progress=lambda *pair: heard.append(pair))
    assert heard == sorted(heard)
    assert heard[-1][0] > 0.9 * heard[-1][1]


def test_the_sides_are_compared_on_the_way():
    heard = []
    replay(fragmenting().recording(), SPREADING, PACKING, "packing", so_far=heard.append)
    assert heard[1] == (
        "After 12 min of 2 h, packing has 2 nodes in use and 0 Pending pods. "
        "The current side has 2 and 1."
    )


def test_the_demos_own_config_gives_the_demos_past(demo):
    """Its scheduler breaks ties as a replay does, so nothing may differ."""
    recording = Recording(demo.checkpoint.objects, demo.journal, demo.checkpoint.taken_at, NOW)
    result = replay(
        recording, build_engine(DEMO_CONFIG), build_engine(with_preset(DEMO_CONFIG, "bin-packing"))
    )
    assert result.as_recorded == result.comparable > 200
    ours, recorded = result.current.totals, result.recorded.totals
    assert ours.preempted == 3
    assert ours.waited_seconds == pytest.approx(recorded.waited_seconds, rel=0.01)
    assert replace(ours, waited_seconds=0, longest_wait_seconds=0) == replace(
        recorded, waited_seconds=0, longest_wait_seconds=0
    )
    assert result.other.totals.mean_nodes_in_use < ours.mean_nodes_in_use
    # The sides were played in turn, a part at a time.
    assert result.current == play(Script(recording), build_engine(DEMO_CONFIG)).metrics


def test_the_demos_routine_ends_with_as_many_pods():
    world, journal, now = DemoWorld(NOW), [], NOW
    world.cluster.listeners.append(
        lambda obj, gone: journal.append((now, Delete(type(obj), obj.key) if gone else Put(obj)))
    )
    for _ in range(300):
        world.advance_to(now := now + timedelta(seconds=1))
    script = Script(Recording(world.past.snapshot.objects, journal, NOW, now))
    assert script.lifecycles.preempted
    real = [pod for pod in world.snapshot().of(Pod) if not pod.finished]
    played = play(script, SPREADING).state.objects.of(Pod).values()
    assert sum(not pod.finished for pod in played) == len(real)


def created(minute, manifest):
    manifest["metadata"]["creationTimestamp"] = at(minute).isoformat()
    return manifest


def test_a_dumps_pods_arrive_by_their_creation_times():
    recording = from_dump(
        snapshot_of(
            node("a"),
            created(9, task("late", 3, on="a")),
            created(1, task("early", 3)),
            created(0, task("done", 3, on="a", status={"phase": "Succeeded"})),
            created(20, task("agent", 1, "DaemonSet/agent", on="a")),
            task("undated", 1),
        )
    )
    assert (recording.start, recording.end) == (at(1), at(9))
    played = play(Script(recording), SPREADING)
    assert nodes_of(played) == {"agent": "a", "early": "a", "late": "", "undated": ""}
    assert replay(recording, SPREADING, PACKING).recorded is None


def test_a_dumps_volumes_are_provisioned_anew(demo):
    played = play(Script(from_dump(demo.snapshot)), PACKING)
    before = {volume.name for volume in demo.snapshot.of(PersistentVolume)}
    after = played.state.objects.of(PersistentVolume).keys()
    # The one that stays was restored from a backup.
    assert (len(after), len(before & after)) == (len(before), 1)


def test_a_dump_without_pods_is_refused():
    with pytest.raises(InputError, match="no pod to replay"):
        from_dump(snapshot_of(node("a")))
