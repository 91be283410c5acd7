"""What the subcommands of `kscheduler simulate` share: trials on a cluster, and their answer."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple, NoReturn, Protocol, TypeVar

import typer

from scheduler_core.cli.options import Format
from scheduler_core.cli.terminal import (
    NO_PLACE,
    NOT_JUDGED,
    as_plain,
    progress,
    write_document,
    writing_results,
)

if TYPE_CHECKING:
    from scheduler_core.analysis.capacity.trials import Trials
    from scheduler_core.analysis.view import ClusterView
    from scheduler_core.cluster.target import Target


class CapacityResult(Protocol):
    @property
    def ok(self) -> bool: ...


ResultT = TypeVar("ResultT", bound=CapacityResult)


class ClusterOptions(NamedTuple):
    """The options that say which cluster, and which scheduler."""

    files: list[str] | None
    target: Target
    config: str | None
    seed: int


@contextmanager
def trials_on(view: ClusterView, running: Mapping[str, bool] | None = None) -> Iterator[Trials]:
    """Their progress is shown meanwhile."""
    from scheduler_core.analysis.capacity.trials import Trials

    with progress("Simulating") as report:
        yield Trials(
            view.state,
            view.engine,
            view.now,
            seed=view.seed,
            running=running or {},
            progress=lambda done, total: report(f"Simulating: {done / max(total, 1):.0%}"),
        )


def conclude(
    answer: ResultT,
    output: Format,
    print_answer: Callable[[ResultT], None],
    *,
    doubtful: bool = False,
) -> NoReturn:
    """`doubtful` says that the answer might be ok, had everything been judged."""
    with writing_results():
        if output is Format.TABLE:
            print_answer(answer)
        else:
            write_document(as_plain(answer), output)
    raise typer.Exit(0 if answer.ok else NOT_JUDGED if doubtful else NO_PLACE)
