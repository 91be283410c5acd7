import pytest

from tests.conformance.generator import THEMES, generate


@pytest.mark.parametrize("theme", THEMES)
def test_a_seed_names_one_scenario(theme):
    assert generate(theme, 7, 10) == generate(theme, 7, 10) != generate(theme, 8, 10)
