"""The small languages within a field: quantities, durations, selectors and taints."""

import math
import string
from decimal import Decimal, localcontext

from hypothesis import strategies as st

from scheduler_core.model.coercion import to_quantity
from scheduler_core.model.duration import parse_duration
from scheduler_core.model.errors import InputError
from scheduler_core.model.quantity import MAX_AMOUNT, Quantity, format_amount, to_amount
from scheduler_core.model.selector_syntax import parse_selector
from scheduler_core.model.selectors import matches
from scheduler_core.simulate.node_steps import parse_taint
from tests.fuzz.mutations import NUMBERS

BOTH = {True, False}
STRAYS = string.printable + "\0é²٣\xa0\u2028\U0001f600"
DIGITS = ["0", "1", "7", "12", "9" * 20, "9" * 400, ".", ".5"]
UNITS = {"": 1, "n": Decimal("1e-9"), "m": Decimal("1e-3"), "k": 1000, "G": 10**9, "E": 10**18}
UNITS |= {"Ki": 2**10, "Mi": 2**20, "Ei": 2**60, "e3": 1000, "E-2": Decimal("0.01")}


def phrases(*words):
    """Made of the language's own words, with now and then a stray character."""
    word = st.sampled_from(words)
    clean = st.lists(word, max_size=7)
    return (clean | st.lists(word | st.sampled_from(STRAYS), max_size=7)).map("".join)


def or_none(parse, text, error=InputError):
    try:
        return parse(text)
    except error:
        return None


def test_any_quantity_is_refused_or_can_be_counted_and_written(fuzz):
    def check(value):
        # The decoder puts the file and the field to this error.
        if (quantity := or_none(to_quantity, value, ValueError)) is None:
            return False
        assert to_quantity(str(quantity)) == quantity
        for resource in ("cpu", "memory"):
            amount = to_amount(resource, quantity.milli)
            assert 0 <= amount <= MAX_AMOUNT
            shown = to_amount(resource, to_quantity(format_amount(resource, amount)).milli)
            assert math.isclose(shown, amount, rel_tol=0.01)
        assert quantity.value > MAX_AMOUNT or (
            to_quantity(str(Quantity.from_milli(quantity.milli))) == quantity
        )
        return True

    texts = phrases(*DIGITS, *UNITS, "+", "-", "e", "i", " ", "_", "٣")
    edges = st.sampled_from([*NUMBERS, math.inf, -math.inf, math.nan, -0.0, 5e-324])
    assert fuzz(texts | edges | st.integers() | st.floats(), check, examples=150) == BOTH


def test_a_well_formed_quantity_has_its_decimal_value_rounded_up(fuzz):
    def check(parts):
        number, unit = parts
        with localcontext(prec=100):
            assert to_quantity(number + unit).milli == math.ceil(
                Decimal(number) * UNITS[unit] * 1000
            )

    whole = st.integers(0, 10**20).map(str)
    numbers = whole | st.tuples(whole, whole).map(".".join)
    fuzz(st.tuples(numbers, st.sampled_from(list(UNITS))), check, examples=100)


def test_any_duration_is_refused_or_is_one_that_go_can_hold(fuzz):
    def check(text):
        seconds = or_none(parse_duration, text)
        assert seconds is None or 0 <= seconds <= 2**63 / 1e9
        return seconds is None

    spans = [number + unit for number in DIGITS for unit in ("ns", "s", "h")]
    assert fuzz(phrases(*spans, "1", "m", "µs", "-", " "), check, examples=150) == BOTH


def test_any_selector_is_refused_or_means_the_same_when_written_again(fuzz):
    def check(text):
        if not (selector := or_none(parse_selector, text)):
            return False
        assert parse_selector(",".join(map(str, selector))) == selector
        of_absence = all(rule.operator in ("NotIn", "DoesNotExist") for rule in selector)
        assert matches(selector, {}) == of_absence
        return True

    words = ["a", "b.io/c", "1", "=", "==", "!=", "!", ">", "<", ",", " ", "(", ")", "-"]
    rules = ["a=b", ",!c", ",d in (e,f)", " in ", " notin ", "(g, h)", "()", ",i>1"]
    assert fuzz(phrases(*words, *rules), check, examples=200) == BOTH


def test_any_taint_is_refused_or_means_the_same_when_written_again(fuzz):
    def check(text):
        taint = or_none(parse_taint, text)
        assert taint is None or parse_taint(str(taint)) == taint
        return taint is None

    starts = phrases("a", "b.io/c", "=", ":", " ", "-")
    ends = st.sampled_from([":NoSchedule", ":NoExecute", ":", ":noschedule", ""])
    assert fuzz(st.tuples(starts, ends).map("".join), check, examples=50) == BOTH
