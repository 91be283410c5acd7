import pytest

from scheduler_core.model.quantity import format_amount, format_apart, parse_quantity, to_amount


@pytest.mark.parametrize(
    ("text", "milli"),
    [
        ("2", 2000),
        ("500m", 500),
        (".5", 500),
        ("0.0001", 1),
        ("100n", 1),
        ("1k", 10**6),
        ("1e9", 10**12),
        ("1E", 10**21),
        ("12E2", 1_200_000),
        ("1.5Gi", 3 * 2**29 * 1000),
    ],
)
def test_parsing(text, milli):
    assert parse_quantity(text).milli == milli


@pytest.mark.parametrize("text", ["", "1K", "1GB", "1 Gi", "1,5", "Gi", "-1", "1e999", "9" * 99])
def test_refusals(text):
    with pytest.raises(ValueError, match=r"not a quantity|negative"):
        parse_quantity(text)


def test_only_cpu_is_counted_in_thousandths():
    assert (to_amount("cpu", 1500), to_amount("memory", 1500)) == (1500, 2)


@pytest.mark.parametrize(
    ("resource", "amount", "text"),
    [("cpu", 1500, "1.5"), ("cpu", 0, "0"), ("memory", 10 * 2**30, "10Gi"), ("pods", 2048, "2048")],
)
def test_formatting(resource, amount, text):
    assert format_amount(resource, amount) == text


def test_unequal_amounts_never_read_the_same():
    assert format_apart("memory", 2**30, 2**30 + 2**20) == ("1Gi", "1.001Gi")
    assert format_apart("memory", 2**30, 2**30 + 1) == ("1073741824", "1073741825")
