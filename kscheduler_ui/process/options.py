"""The options that `kscheduler serve` and `kscheduler role` share."""

import os
from dataclasses import dataclass
from typing import Annotated

import typer

from scheduler_core.model.control_plane import ControlPlane, choose
from scheduler_core.model.errors import located


@dataclass(frozen=True)
class StartOptions:
    """The options that say which dump or cluster to show."""

    files: list[str]
    kubeconfig: str | None
    context: str | None
    config: str | None
    live_config: str | None
    name: str
    choice: ControlPlane
    instance_types: str | None

    @property
    def names_a_cluster(self) -> bool:
        return bool(self.kubeconfig or self.context or self.live_config)

    @property
    def any_given(self) -> bool:
        return bool(
            self.names_a_cluster or self.files or self.config or self.name or self.instance_types
        )


def over_environment(flags: ControlPlane) -> ControlPlane:
    """The version and the gates of the flags, else of the environment. Raises InputError."""
    with located(field=(name := "KSCHEDULER_KUBERNETES_VERSION")):
        version = choose(os.environ.get(name))
    with located(field=(name := "KSCHEDULER_FEATURE_GATES")):
        return version.under(choose(feature_gates=os.environ.get(name))).under(flags)


LiveConfigFile = Annotated[
    str | None, typer.Option(metavar="FILE", help="The config that live mode schedules by.")
]
ClusterName = Annotated[
    str | None, typer.Option(help="What to call the cluster.", show_default="its dump or context")
]
Demo = Annotated[bool, typer.Option("--demo", help="Show a generated cluster.")]
