"""Axes, laid out in percent of the plot, so that a chart fits any width and text stays sharp."""

import math
from typing import NamedTuple

MAX_INTERVALS = 4


class Tick(NamedTuple):
    at: str
    label: str


def value_axis(highest: float) -> tuple[int, list[Tick]]:
    """The value at the top, and round ticks from 0 up to it."""
    highest = max(1, highest)
    step = round_step(highest / MAX_INTERVALS)
    top = step * math.ceil(highest / step)
    return top, [Tick(f"{100 - 100 * n / top:.2f}", f"{n:,}") for n in range(0, top + 1, step)]


def round_step(least: float) -> int:
    scale = 10 ** max(math.floor(math.log10(least)), 0)
    return int(next(scale * digit for digit in (1, 2, 5, 10) if scale * digit >= least))
