"""The options that say what to change first, for `simulate` and the capacity questions."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from scheduler_core.cli import options
from scheduler_core.model.errors import InputError

if TYPE_CHECKING:
    from scheduler_core.cli.scenario_builder import ScenarioBuilder


def step_option(name: str, metavar: str, text: str) -> object:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel="What if (in this order)")


@options.group
@dataclass(frozen=True)
class WhatIfOptions:
    scenarios: Annotated[
        list[str] | None, step_option("--scenario", "FILE", "Take the steps of a Scenario file.")
    ] = None
    upgrade_to: Annotated[
        str, step_option("--upgrade-to", "VERSION", "Go to that Kubernetes version, such as 1.36.")
    ] = ""
    upgrade_gates: Annotated[
        list[str] | None, step_option("--upgrade-gates", "A=true,B=false", "Set feature gates.")
    ] = None
    manifests: Annotated[
        list[str] | None,
        step_option("--apply", "PATH", "Apply a file, a folder, or - for stdin. Repeatable."),
    ] = None
    zones: Annotated[
        list[str] | None, step_option("--lose-zone", "ZONE", "Its nodes all die. Repeatable.")
    ] = None
    drained: Annotated[
        list[str] | None,
        step_option("--drain", "NODE", "A name, or a selector such as pool=web. Repeatable."),
    ] = None
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", "-n", help="The namespace of manifests that name none."),
    ] = None
    ignored_kinds: Annotated[
        list[str] | None,
        typer.Option(
            "--ignore-kind", metavar="KIND", help="Accept that it is not judged. Repeatable."
        ),
    ] = None
    instance_types: options.InstanceTypesFile = None
    no_autoscaling: Annotated[
        bool, typer.Option("--no-autoscaling", help="Let no autoscaler bring a node.")
    ] = False

    def builder(self, dumps: list[str] | None = None) -> "ScenarioBuilder":
        """`dumps` are the command's -f files. Raises InputError."""
        from scheduler_core.cli.scenario_builder import ScenarioBuilder

        files = self.scenarios or []
        if len(files) > 1:
            raise InputError("--scenario takes one file: put all the steps in it")
        if [*(dumps or ()), *(self.manifests or ())].count("-") > 1:
            raise InputError(
                "stdin can be read only once: give the dump or the manifests as a file"
            )
        builder = ScenarioBuilder(files[0] if files else None, self.namespace)
        builder.upgrade(self.upgrade_to, self.upgrade_gates or [])
        builder.apply(self.manifests or [])
        for zone in self.zones or ():
            builder.lose_zone(zone)
        builder.drain(self.drained or [])
        builder.ignore(self.ignored_kinds or [])
        if self.no_autoscaling:
            builder.stop_autoscalers()
        return builder
