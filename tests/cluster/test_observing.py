"""The observer against the real kube-scheduler, reading with the shipped rights to observe."""

import pytest

from scheduler_core import build_engine
from scheduler_core.live.observer.reconstruction import best_preset
from scheduler_core.plugins.presets import PRESETS
from tests.support.build import node, pod
from tests.support.builders import devices
from tests.support.builders.explain import BIG_AND_SMALL, filler, mounting, web
from tests.support.builders.observer import on_host, verdict
from tests.support.builders.plugins import late_class, volume
from tests.support.cluster.kubelet import PROVISIONER, kubelets, provisioner
from tests.support.cluster.observing import (
    mixed_pods,
    preset_settings,
    priority_classes,
    unlike_nodes,
    watching,
)
from tests.support.manifests import claim
from tests.support.waiting import eventually


def test_placed_one_at_a_time_every_pod_goes_to_one_of_our_best_nodes(api):
    with watching(api, unlike_nodes(50) + priority_classes()) as watcher:
        watcher.one_at_a_time(mixed_pods(300))
    records = watcher.observe()
    assert [(record.agreement, record.rank) for record in records] == [("best", 1)] * 300
    assert sum(len(record.decision.best_rows) == 1 for record in records) > 180
    assert all(len(record.decision.scored) > 1 for record in records)
    watcher.check_replays(records)


@pytest.mark.parametrize("manner", ["burst", "backlog"])
def test_bindings_out_of_order_agree_with_the_right_config_only(api, manner):
    """Within one priority the order of decisions can be known, whatever that of the writes."""
    with watching(api, unlike_nodes(30)) as watcher:
        getattr(watcher, manner)(mixed_pods(150, classes=[""]))
    right = watcher.without_delays().observe()
    wrong = watcher.observe(build_engine(PRESETS["bin-packing"]))
    assert [record.agreement for record in right] == ["best"] * 150
    assert len(wrong) == 150
    assert sum(record.agreement == "best" for record in wrong) < 50
    watcher.check_replays(right)


@pytest.mark.parametrize("real", PRESETS)
@pytest.mark.parametrize("nodes", [30, 250])
def test_the_scheduler_s_preset_is_told_from_its_bindings(api, real, nodes):
    cluster = unlike_nodes(nodes) + priority_classes()
    with watching(api, cluster, preset_settings(real)) as watcher:
        watcher.one_at_a_time(mixed_pods(60))
    for present, config in PRESETS.items():
        records = watcher.observe(build_engine(config))
        ranks = [(record.rank, record.preset_ranks) for record in records]
        assert best_preset(ranks) == (None if present == real else real)
        assert {record.agreement for record in records} <= {"best", "lower"}


def test_a_failure_is_reconstructed_to_the_letter_and_so_is_the_binding_after_it(api):
    large = web(requests={"cpu": "12"})
    with watching(api, BIG_AND_SMALL) as watcher:
        api.create(large)
        watcher.until(large, lambda pod: pod.condition("PodScheduled"))
        huge = api.create(node("huge", cpu="16"))
        watcher.until(large)
        watcher.until(huge, lambda _: True)
    failure, *_, binding = records = watcher.without_delays().observe()
    assert failure.agreement == "refused"
    assert failure.message == failure.context.scheduler_message == failure.decision.message
    assert failure.message.startswith("0/2 nodes are available: 2 Insufficient cpu.")
    assert verdict(binding) == "default/web is on huge: it is the only one of 3 nodes that fits."
    watcher.check_replays(records)


def test_a_preemption_is_seen_before_its_victim_goes(api):
    cluster = [
        *priority_classes(),
        node("n1"),
        node("n2"),
        filler("cheap", "n1", priorityClassName="low", terminationGracePeriodSeconds=0),
        filler("dear", "n2", priorityClassName="middle"),
    ]
    with watching(api, cluster) as watcher, kubelets(api):
        watcher.one_at_a_time([web(priorityClassName="high")])
    preemption, *_, binding = records = watcher.observe()
    assert (preemption.agreement, preemption.context.notes) == ("refused", ())
    assert verdict(preemption).endswith("would on n1 by preempting default/cheap.")
    assert (binding.agreement, binding.decision.picked_by) == ("best", "nomination")
    watcher.check_replays(records)


def test_a_volume_made_for_the_chosen_node_is_not_why_it_was_chosen(api):
    late = late_class() | {"provisioner": PROVISIONER}
    cluster = [node("n1", cpu="5"), node("n2"), late, claim(storageClassName="late")]
    first, second = web(volumes=mounting("data")), pod("next", requests={"cpu": "1"})
    with watching(api, cluster) as watcher:
        api.create(first)
        watcher.one_at_a_time([second])
        with provisioner(api):
            watcher.until(first)
    overtaking, slow = records = watcher.observe()
    assert (overtaking.context.bound_to, overtaking.agreement) == ("n2", "best")
    assert overtaking.decision.moment.assumed == {"default/web": "n1"}
    assert verdict(slow).startswith("default/web is on n1: it scores highest of the 2 nodes")
    watcher.check_replays(records)


def test_nor_is_a_volume_that_was_matched_to_the_claim(api):
    local = late_class("local", "kubernetes.io/no-provisioner")
    disks = [
        volume(name, storageClassName="local", nodeAffinity=on_host(name), local={"path": "/d"})
        for name in ("big", "small")
    ]
    with (
        watching(api, [*BIG_AND_SMALL, local, *disks, claim(storageClassName="local")]) as watcher,
        api.controller_manager("persistentvolume-binder-controller"),
    ):
        # Until the controller has marked both, only one node really fits.
        eventually(lambda: all(api.get(disk)["status"]["phase"] == "Available" for disk in disks))
        watcher.one_at_a_time([web(volumes=mounting("data"))])
    binding = watcher.observe()[-1]
    assert verdict(binding).startswith("default/web is on big: it scores highest of the 2 nodes")


def test_nor_are_the_devices_allocated_there(api):
    slices = [devices.device_slice(name, devices.gpus(1)) for name in ("big", "small")]
    cluster = [*BIG_AND_SMALL, devices.device_class(), *slices, devices.claim(devices.ask())]
    with watching(api, cluster) as watcher:
        watcher.one_at_a_time([devices.user("job", requests={"cpu": "1"})])
    (binding,) = records = watcher.observe()
    assert verdict(binding).startswith("default/web is on big: it scores highest of the 2 nodes")
    watcher.check_replays(records)
