"""docs/what-if.md says what scenarios do."""

import re
from pathlib import Path

import msgspec

from scheduler_core import load, read_scenario, rehearse
from scheduler_core.simulate.measures import Measures
from scheduler_core.simulate.outcome import Placement, Stranded
from scheduler_core.simulate.scenario import Step
from tests.core.build import node
from tests.core.simulate.what_if import member

PAGE = (Path(__file__).parents[3] / "docs" / "what-if.md").read_text(encoding="utf-8")


def test_the_example_runs(dump, tmp_path):
    plan = tmp_path / "plan.yaml"
    plan.write_text(re.findall(r"^```yaml\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)[0])
    web = member("web-1", "n1", meta={"namespace": "shop"})
    snapshot = load([dump(node("n1", labels={"pool": "general"}), web)])
    verdict, outcome = rehearse(snapshot, read_scenario(plan))
    assert (verdict, outcome.fails) == ("1 pod would move and 5 new pods would fit.", False)


def test_every_step_and_field_is_listed():
    first_cells = " ".join(re.findall(r"^\|(.*?)\|", PAGE, re.MULTILINE))
    structs = Step, Placement, Stranded, Measures
    fields = {field.encode_name for each in structs for field in msgspec.structs.fields(each)}
    assert fields <= set(re.findall(r"`(\w+)`", first_cells))
