import json

from tests.support.builders.autoscalers import SIZES, node_pool, pool_node
from tests.support.builders.explain import filler
from tests.support.cli import run


def test_the_switch_stops_the_autoscaler(dump, tmp_path):
    (types := tmp_path / "types.json").write_text(json.dumps(SIZES))
    cluster = dump(node_pool(), pool_node("n1"), filler("big", None, "6"))
    arguments = "simulate", "-f", cluster, "--instance-types", str(types)
    assert run(*arguments).exit_code == 0
    assert run(*arguments, "--no-autoscaling").exit_code == 1
