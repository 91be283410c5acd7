import pytest

from tests.support.build import ZONE, node
from tests.support.builders.what_if import rehearsed

CLUSTER = [node(name, zone=name[0], labels={"n": name[1]}) for name in ("a1", "a2", "b1")]


@pytest.mark.parametrize(
    ("steps", "closed"),
    [
        ([{"loseZone": "b"}], "b"),
        ([{"drain": {"zone": "a"}}], "a"),
        ([{"cordon": {"selector": f"{ZONE}=a"}}], "a"),
        ([{"removeNodes": {"zone": "b"}}], "b"),
        ([{"loseNodes": ["a1", "a2"]}], "a"),
        ([{"drain": "b1"}, {"loseZone": "a"}], "a"),
        ([{"loseNodes": "b1"}], ""),
        ([{"loseNodes": ["a1", "a2", "b1"]}], ""),
        ([{"drain": ["a1", "a2"]}], ""),
        ([{"drain": {"zone": "a", "selector": "n=1"}}], ""),
        ([{"cordon": {"zone": "a"}}, {"uncordon": "a1"}], ""),
    ],
)
def test_which_steps_take_a_zone_away(steps, closed):
    assert rehearsed(CLUSTER, *steps).sandbox.closed_zones == set(closed)
