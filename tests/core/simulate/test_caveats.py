import pytest

from scheduler_core import InputError
from scheduler_core.simulate.caveats import caveats
from scheduler_core.simulate.scenario import scenario_from
from tests.support.build import ZONE, node
from tests.support.builders.explain import filler
from tests.support.builders.what_if import (
    N1,
    TWO,
    app,
    member,
    outcome,
    rehearsed,
    requesting,
    scale,
)

ADD = {"addNodes": {"like": "n1", "count": 1}}
WEB = [member("web-1", "n1"), member("web-2", "n2")]


def said(cluster, *steps):
    scenario, run = scenario_from({"steps": list(steps)}), rehearsed(cluster, *steps)
    return " ".join(caveats(scenario, run, lambda: rehearsed(cluster)))


def test_steps_get_no_credit_for_pods_that_had_room():
    first, second = filler("a", None, "3"), filler("b", None, "3")
    assert said([N1, first], ADD).startswith("Every Pending pod that is placed here would be")
    assert said([N1, first, second], ADD) == (
        "Of the 2 Pending pods placed here, 1 would be placed without these steps too. "
        "The steps help default/b."
    )
    assert not said([N1, filler("full", "n1", "3"), first], ADD)
    assert not said([N1, first])
    assert not said([*TWO, first, filler("bare", "n1", "1")], {"drain": "n1"})


@pytest.mark.parametrize(
    ("policy", "step", "told"),
    [
        ("Ignore", {"loseZone": "a"}, True),
        ("Honor", {"loseZone": "a"}, False),
        ("Ignore", {"removeNodes": "n1"}, False),
    ],
)
def test_a_dead_zone_that_still_counts_is_pointed_out(policy, step, told):
    rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    rule |= {"labelSelector": app("web"), "nodeTaintsPolicy": policy}
    pods = [member(f"web-{on}", on, topologySpreadConstraints=[rule]) for on in ("n1", "n2")]
    assert ("nodeTaintsPolicy: Honor" in said([*TWO, *pods], step)) == told


def test_scaling_down_says_what_goes():
    [note] = outcome([*TWO, *WEB], scale("web", 0)).notes
    assert note.startswith("Scaling down deletes 2 pods of ")


def test_removing_what_is_not_there_is_said():
    spot = node("n1", labels={"tier": "x"}, taints=[{"key": "spot", "effect": "NoSchedule"}])

    def notes(action, key):
        return outcome([spot], {action: {"nodes": ["n1"], "remove": [key]}}).notes

    assert notes("taint", "spot") == notes("label", "tier") == []
    assert notes("taint", "spot-")[0].endswith("a taint with the key spot-; did you mean spot?")
    assert notes("label", "rack")[0].endswith("a label with the key rack.")


def test_slips_in_requests():
    cluster = [*TWO, WEB[0]]
    assert "400m is 0.4 bytes" in outcome(cluster, requesting("web", memory="400m")).notes[0]
    assert not outcome(cluster, requesting("web", memory="400Mi")).notes
    with pytest.raises(InputError, match=r"requests\.cpus: is neither"):
        outcome(cluster, requesting("web", cpu="1", cpus="4"))
