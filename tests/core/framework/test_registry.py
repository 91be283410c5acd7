"""Plugins that installed packages offer through the entry-point group."""

import sys

import pytest

from scheduler_core import InputError
from tests.core.framework.config_cases import args, off, on, plugins
from tests.support.build import engine_of, explain, node, pod

MODULE = """
from scheduler_core.plugin_api import NodeFilter, Rejected

class Picky(NodeFilter):
    def filter_node(self, cycle, view):
        raise Rejected("not to my taste")
"""
ENTRY_POINTS = """[kscheduler.plugins]
Fussy = picky:Picky
NodeName = picky:Picky
Lost = picky:Missing
Odd = picky:Rejected
"""


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    (tmp_path / "picky.py").write_text(MODULE)
    info = tmp_path / "picky-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: picky\nVersion: 1\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("picky", None)


def test_a_plugin_goes_by_the_name_of_its_entry_point():
    engine = engine_of(**plugins(multiPoint=on("Fussy")))
    (blocker,) = explain("web", node("n1"), pod("web"), engine=engine).decision.blockers
    assert (blocker.plugin, blocker.cause.reason) == ("Fussy", "not to my taste")


@pytest.mark.parametrize(
    "fields", [{}, args("Fussy"), plugins(filter=off("Fussy")), plugins(filter=on("NodeName"))]
)
def test_nothing_is_imported_unless_enabled_and_no_default_is_replaced(fields):
    assert engine_of(**fields).warnings == []
    assert "picky" not in sys.modules


@pytest.mark.parametrize("point", ["multiPoint", "filter"])
def test_an_untrusted_config_loads_no_code(point):
    with pytest.raises(InputError, match="may not load code"):
        engine_of(trusted=False, **plugins(**{point: on("Fussy")}))
    assert "picky" not in sys.modules


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("Lost", r"\(picky:Missing\) did not load"),
        ("Odd", "is not a subclass of Plugin"),
        ("Fusy", "closest known name is 'Fussy'"),
        ("picky:Picky", "is not modelled. To go on without it"),
        ("TargetLoadPacking", "is not modelled. To go on without it"),
        ("NodeResourcesFitPlus", "is not modelled. To go on without it"),
    ],
)
def test_a_name_that_leads_to_no_plugin_is_an_error_at_its_field(name, words):
    with pytest.raises(InputError, match=rf"filter.enabled\[0\].name: .*{words}"):
        engine_of(**plugins(filter=on(name)))
