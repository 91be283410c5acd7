import pytest

from scheduler_core.model.selectors import LabelSelector, PodSelector, Requirement, matches


@pytest.mark.parametrize(
    ("operator", "values", "accepted"),
    [
        ("In", ("5", "x"), {"5", "x"}),
        ("NotIn", ("5",), {None, "10", "x"}),
        ("Exists", (), {"5", "10", "x"}),
        ("DoesNotExist", (), {None}),
        ("Gt", ("5",), {"10"}),
        ("Lt", ("10",), {"5"}),
        ("Gt", ("x",), set()),
    ],
)
def test_requirements(operator, values, accepted):
    rule = Requirement("key", operator, values)
    assert {value for value in (None, "5", "10", "x") if rule.accepts(value)} == accepted


@pytest.mark.parametrize(
    ("operator", "values", "flaw"),
    [
        ("In", ("a", ""), ""),
        ("In", (), "In needs at least one value"),
        ("Exists", ("a",), "Exists takes no values"),
        ("Gt", (str(2**63),), "Gt needs exactly one whole number"),
        ("Lt", ("-1",), "'-1' is not a valid label value"),
    ],
)
def test_flaws(operator, values, flaw):
    assert Requirement("key", operator, values).parse_error == flaw


def test_equal_selectors_compile_to_one_key():
    written = LabelSelector({"b": "2"}, (Requirement("a", "In", ("1",)),))
    assert written.compiled() == LabelSelector({"b": "2", "a": "1"}).compiled()
    assert matches(written.compiled(), {"a": "1", "b": "2", "c": "3"})
    assert not matches(written.compiled(), {"a": "1"})


def test_a_pod_selector_checks_namespace_and_termination():
    selector = PodSelector(frozenset({"shop"}), (), skip_terminating=True)
    assert selector.selects("shop", {})
    assert not selector.selects("other", {})
    assert not selector.selects("shop", {}, terminating=True)
