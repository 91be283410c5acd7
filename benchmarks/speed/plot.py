"""The race as a picture: python -m benchmarks.speed.plot FIGURES.json... > speed.svg"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed.workloads import WORKLOADS

_GREY, _PALE, _BLUE, _SKY = "#59636e", "#b4bcc5", "#0b5cd5", "#79b0f5"
_PANELS = {
    "Milliseconds a decision (shorter is better)": {
        "decision, kube-scheduler on all nodes": ("kube-scheduler, all nodes", _GREY),
        "decision, kube-scheduler sampling": ("kube-scheduler, sampling", _PALE),
        "decision, live": ("kscheduler, live", _BLUE),
    },
    "Bindings a second (longer is better)": {
        "bindings, kube-scheduler sampling": ("kube-scheduler, sampling", _PALE),
        "bindings, schedule": ("kscheduler schedule", _BLUE),
        "bindings, dashboard": ("with the dashboard", _SKY),
    },
}
_LEFT, _PANEL, _LONGEST, _TOP, _GROUP, _BAR = 130, 380, 310, 84, 58, 14


def plot(figures: dict[str, float]) -> Iterator[str]:
    width, height = _LEFT + _PANEL * len(_PANELS), _TOP + _GROUP * len(WORKLOADS)
    yield f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
    yield 'font-family="sans-serif" font-size="12" fill="#1f2328">'
    yield _box(0, 0, width, height, "#fff")
    for row, workload in enumerate(WORKLOADS):
        yield _text(12, _TOP + row * _GROUP + 2 * _BAR, workload)
    for column, (title, series) in enumerate(_PANELS.items()):
        left = _LEFT + column * _PANEL
        most = max(figures[f"{workload}: {name}"] for workload in WORKLOADS for name in series)
        yield f'<g font-weight="bold">{_text(left, 22, title)}</g>'
        for place, (name, (label, colour)) in enumerate(series.items()):
            x, y = left + place % 2 * 180, 36 + place // 2 * 18
            yield _box(x, y, 10, 10, colour) + _text(x + 15, y + 9, label)
            for row, workload in enumerate(WORKLOADS):
                value, y = figures[f"{workload}: {name}"], _TOP + row * _GROUP + place * _BAR
                length = round(_LONGEST * value / most)
                yield _box(left, y, length, _BAR - 2, colour)
                yield _text(left + length + 5, y + 10, f"{value:.{1 if value < 10 else 0}f}")
    yield "</svg>"


def _box(x: int, y: int, width: int, height: int, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{colour}"/>'


def _text(x: int, y: int, words: str) -> str:
    return f'<text x="{x}" y="{y}">{words}</text>'


if __name__ == "__main__":
    found = (figure for name in sys.argv[1:] for figure in json.loads(Path(name).read_text()))
    print(*plot({figure["name"]: figure["value"] for figure in found}), sep="\n")
