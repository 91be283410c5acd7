import pytest

from scheduler_core import build_engine
from scheduler_core.live.observer.reconstruction import best_preset
from scheduler_core.plugins.presets import with_preset
from tests.support.build import engine_of


def bindings(count, present, packing):
    return [(present, {"spreading": present, "bin-packing": packing})] * count


EVIDENCE = {
    "none": ([], None),
    "too few": (bindings(9, 30, 1), None),
    "enough": (bindings(10, 30, 1), "bin-packing"),
    "a sampling scheduler misses rank 1": (bindings(20, 300, 6), "bin-packing"),
    "both are far off": (bindings(50, 30, 25), None),
    "as often worse": (bindings(20, 30, 1) + bindings(20, 1, 30), None),
    "a few among many that agree": (bindings(10, 2, 1) + bindings(200, 1, 1), None),
    "presets were not always tried": (bindings(10, 30, 1) + [(30, {})] * 200, "bin-packing"),
}


@pytest.mark.parametrize(("ranks", "preset"), EVIDENCE.values(), ids=EVIDENCE)
def test_a_preset_is_named_only_on_clear_evidence(ranks, preset):
    assert best_preset(ranks) == preset


def test_a_preset_keeps_the_profiles_and_their_other_arguments():
    fit = {"name": "NodeResourcesFit", "args": {"ignoredResources": ["a.io/b"]}}
    profiles = [{"schedulerName": "one", "pluginConfig": [fit]}, {"schedulerName": "two"}]
    engine = build_engine(with_preset(engine_of(profiles=profiles).config, "bin-packing"))
    args = {name: p.plugins["NodeResourcesFit"].args for name, p in engine.profiles.items()}
    assert {name: (a.scoring_strategy.type, a.ignored_resources) for name, a in args.items()} == {
        "one": ("MostAllocated", ("a.io/b",)),
        "two": ("MostAllocated", ()),
    }
