"""How far a command has come, and its answer so far. Both go to stderr only."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic
from typing import TYPE_CHECKING

from scheduler_core.cli.terminal import printable, warn

if TYPE_CHECKING:
    from rich.console import Console, RenderableType
    from rich.live import Live

PODS_TRIED = "Tried {done:,} of {total:,} pods"
LOG_EVERY_SECONDS = 15
# Time for the results that were just printed to reach the screen, also through a pipe.
_SETTLE_SECONDS = 0.3
_FRAMES_PER_SECOND = 4
_NOT_FINAL = "So far (not final):"


class ProgressReport:
    """Takes reports. A search makes thousands a second, so they become text only when shown."""

    def __init__(self, first: str) -> None:
        self._status: Callable[[], str] = lambda: first
        self._started, self._due = monotonic(), math.inf
        self.answer = ""

    def __call__(self, text: str) -> None:
        self._update(lambda: text)

    def counting(self, template: str) -> Callable[[int, int], None]:
        """A callback for `done` of `total`. The template can also use `share`."""

        def count(done: int, total: int) -> None:
            self._update(
                lambda: template.format(done=done, total=total, share=done / max(total, 1))
            )

        return count

    def so_far(self, answer: str) -> None:
        self.answer = answer
        self._update(self._status)

    def hide(self) -> None:
        """Clears the screen for results. A later report brings the display back."""

    def _update(self, status: Callable[[], str]) -> None:
        self._status = status
        if monotonic() >= self._due:
            self._show()

    def _show(self) -> None:
        raise NotImplementedError

    def _line(self) -> str:
        seconds = int(monotonic() - self._started)
        return self._status() + f" ({seconds:,} s)" * bool(seconds)


class _Log(ProgressReport):
    """Plain lines, far apart. They show that a CI job is alive, and outlast its timeout."""

    def __init__(self, first: str) -> None:
        super().__init__(first)
        self._due, self._logged = self._started + LOG_EVERY_SECONDS, ""

    def _show(self) -> None:
        self._due = monotonic() + LOG_EVERY_SECONDS
        # A log that cannot be written must not cost the answer.
        with suppress(OSError):
            warn(self._line())
            if self.answer != self._logged:
                warn(f"{_NOT_FINAL} {self.answer}")
        self._logged = self.answer


class _Spinner(ProgressReport):
    """Redrawn in place by rich's thread, and erased in the end."""

    def __init__(self, first: str, console: "Console", *, delayed: bool) -> None:
        super().__init__(first)
        self._console = console
        self._live: Live | None = None
        self._due = self._started + _SETTLE_SECONDS * delayed

    def hide(self) -> None:
        if self._live:
            self._live.stop()
        self._live, self._due = None, monotonic() + _SETTLE_SECONDS

    def _show(self) -> None:
        from rich.console import Group
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        spinner = Spinner("dots", speed=_FRAMES_PER_SECOND / 12.5)

        def draw() -> "RenderableType":
            spinner.update(text=Text(printable(self._line())))
            answer = Text.assemble((_NOT_FINAL, "bold yellow"), " ", printable(self.answer))
            return Group(spinner, answer) if self.answer else spinner

        self._due = math.inf
        self._live = Live(
            console=self._console,
            get_renderable=draw,
            refresh_per_second=_FRAMES_PER_SECOND,
            transient=True,
            redirect_stdout=False,
        )
        self._live.start(refresh=True)


@contextmanager
def progress(first: str, *, delayed: bool = False) -> Iterator[ProgressReport]:
    """A spinner on a terminal, or else lines for a log. Ctrl-C leaves the answer so far.

    The spinner appears once it has a text or, if `delayed`, once the work turns out to be slow.
    """
    report = _report_for_stderr(first, delayed)
    try:
        try:
            if first:
                report(first)
            yield report
        finally:
            report.hide()
    except KeyboardInterrupt:
        if report.answer:
            warn(f"Interrupted. {_NOT_FINAL} {report.answer}")
        raise


def _report_for_stderr(first: str, delayed: bool) -> ProgressReport:
    if sys.stderr.isatty():
        from rich.console import Console

        if (console := Console(stderr=True)).is_interactive:
            return _Spinner(first, console, delayed=delayed)
    return _Log(first)
