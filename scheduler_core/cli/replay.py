"""`kscheduler simulate replay`."""

from typing import TYPE_CHECKING, Annotated

import typer

from scheduler_core.cli import options
from scheduler_core.cli.inputs import read_engine, read_recording
from scheduler_core.cli.progress import progress
from scheduler_core.cli.terminal import Format, print_and_exit, warn
from scheduler_core.cluster.target import Target
from scheduler_core.framework.config import read_config
from scheduler_core.model.control_plane import ControlPlane, version_of
from scheduler_core.model.decoding import convert
from scheduler_core.model.errors import InputError, located
from scheduler_core.plugins import build_engine
from scheduler_core.plugins.presets import config_shown_by

if TYPE_CHECKING:
    from scheduler_core.analysis.replay import Replay
    from scheduler_core.simulate.scenario import SchedulerChange

_PODS_SHOWN = 10
_OTHER = "The other side"


@options.with_groups
def replay(
    target: Target,
    choice: ControlPlane,
    files: Annotated[
        list[str] | None,
        typer.Option(
            "--filename",
            "-f",
            metavar="PATH",
            help="A range that the dashboard has saved, or a dump, whose pods then arrive at "
            "their creation times. Without it, the current context's cluster is read as a dump.",
        ),
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(
            "--against",
            metavar="FILE",
            help="A whole KubeSchedulerConfiguration, or its ConfigMap.",
            rich_help_panel=_OTHER,
        ),
    ] = None,
    preset: Annotated[
        str,
        typer.Option(
            "--preset",
            metavar="NAME",
            help="spreading, bin-packing, or a managed scheduler's.",
            rich_help_panel=_OTHER,
        ),
    ] = "",
    weights: Annotated[
        list[str] | None,
        typer.Option(
            "--weight",
            metavar="PLUGIN=N",
            help="A score plugin's weight. 0 switches it off. Repeatable.",
            rich_help_panel=_OTHER,
        ),
    ] = None,
    version: Annotated[
        str,
        typer.Option(
            "--against-version",
            metavar="VERSION",
            help="Another Kubernetes version, such as 1.36.",
            rich_help_panel=_OTHER,
        ),
    ] = "",
    gates: Annotated[
        list[str] | None,
        typer.Option(
            "--against-gates",
            metavar="A=true,B=false",
            help="Feature gates to set.",
            rich_help_panel=_OTHER,
        ),
    ] = None,
    config: options.Config = None,
    output: options.Output = Format.TABLE,
    seed: options.Seed = 0,
) -> None:
    """Run the past again under two configs or versions.

    Exits with 1 if the other leaves more pods unplaced.
    """
    from scheduler_core.analysis.replay import replay as run_replay
    from scheduler_core.analysis.replay.wording import name_of
    from scheduler_core.simulate.scenario import Upgrade

    change = _change(preset, weights or [])
    flags = "--against-version", "--against-gates"
    upgrade = Upgrade.parse(version, ",".join(gates or ()), flags)
    if not (name := name_of(change, against or "", upgrade)):
        raise InputError(
            "name the other config, with --preset, --weight or --against, or another version, "
            "with --against-version"
        )
    base = read_config(against) if against else None
    recording, stored = read_recording(files, target, choice)
    own = stored is None or config is not None
    # Whoever made a range file must not get to choose what is called or loaded here.
    current = read_engine(config) if own else build_engine(stored, trusted=False)
    if (shown := config_shown_by(recording.objects, current.config)) is not current.config:
        current = build_engine(shown, trusted=own)
    trusted = own or base is not None
    with located(file=against or ""):
        other = build_engine(change.applied_to(base or current.config), trusted=trusted)
    with progress("Replaying") as report:
        result = run_replay(
            recording,
            current,
            other,
            name,
            upgrade=upgrade,
            seed=seed,
            progress=report.counting("Replaying: {share:.0%}"),
            so_far=report.so_far,
        )
    for note in result.notes:
        warn(f"Warning: {note}")
    print_and_exit(result, version_of(recording.objects), output, _print)


def _change(preset: str, weights: list[str]) -> "SchedulerChange":
    from scheduler_core.plugins.presets import PRESET_TITLES
    from scheduler_core.simulate.scenario import SchedulerChange

    if preset and preset not in PRESET_TITLES:
        raise InputError(f"must be one of {', '.join(PRESET_TITLES)}", field="--preset")
    try:
        pairs = {plugin: int(number) for plugin, number in (text.split("=") for text in weights)}
        return convert({"preset": preset, "weights": pairs}, SchedulerChange)
    except (ValueError, InputError):
        raise InputError("must be PLUGIN=N, with N from 0 to 100", field="--weight") from None


def _print(result: "Replay") -> None:
    from scheduler_core.analysis.replay.wording import rows
    from scheduler_core.cli.layout import TerminalPage

    page, courses = TerminalPage(), result.courses
    page.line(result.verdict, "bold")
    page.line()
    table = rows([course.totals for course in courses.values()])
    header = ["", *(name.capitalize() for name in courses)]
    page.table(header, ([row.title, *row.values] for row in table), range(1, len(header)))
    for name, pods in (
        (result.other_name, result.pending_only_other),
        (result.current_name, result.pending_only_current),
    ):
        if pods:
            page.heading(f"Pending at the end only with {name}")
        for each in pods[:_PODS_SHOWN]:
            page.line(f"{each.pod}: {each.message}", indent=2)
        if pods[_PODS_SHOWN:]:
            page.line("and more: see -o json", "dim", indent=2)
    differences = result.differences if result.other_kubernetes else []
    if differences:
        page.heading("Placed differently, or not at all")
        page.table(
            ("Pod", *(name[0].upper() + name[1:] for name in result.headings.values())),
            (
                (d.pod, d.current or "no node", d.other or "no node")
                for d in differences[:_PODS_SHOWN]
            ),
        )
    if differences[_PODS_SHOWN:]:
        page.line("and more: see -o json", "dim", indent=2)
