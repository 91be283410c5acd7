"""How values are shown on pages."""

from kscheduler_ui.common.formatting import lead_and_rest

LEAD = "None fits now. With new nodes, 14 would fit: 5 of m5.xlarge, at a price of 0.96."


def test_a_long_verdict_is_split_after_a_whole_sentence():
    rest = " ".join(["The pool general is at its limit."] * 5)
    assert lead_and_rest(f"{LEAD} {rest}") == (LEAD, rest)


def test_a_short_verdict_or_a_single_sentence_stays_whole():
    for verdict in (f"{LEAD} It passes.", "word " * 60):
        assert lead_and_rest(verdict) == (verdict, "")
