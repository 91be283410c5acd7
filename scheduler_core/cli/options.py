"""The options that commands share. They follow kubectl's."""

from enum import StrEnum
from typing import Annotated

import typer

from scheduler_core.model.errors import InputError


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"


def _contexts(ctx: typer.Context, incomplete: str) -> list[str]:
    from scheduler_core.cluster.connection import list_contexts

    try:
        known = list_contexts(ctx.params.get("kubeconfig"))
    except InputError:
        return []
    return [name for name in known if name.startswith(incomplete) and name.isprintable()]


Files = Annotated[
    list[str] | None,
    typer.Option(
        "--filename",
        "-f",
        metavar="PATH",
        help="A dump: a file, a folder, an archive, or - for stdin. Repeatable. "
        "Without it, the current context's cluster is read.",
    ),
]
Kubeconfig = Annotated[
    str | None, typer.Option("--kubeconfig", metavar="FILE", help="The kubeconfig to use.")
]
KubeContext = Annotated[
    str | None,
    typer.Option(
        "--context", metavar="NAME", help="The kubeconfig context to use.", autocompletion=_contexts
    ),
]
Config = Annotated[
    str | None,
    typer.Option(
        "--config", metavar="FILE", help="A KubeSchedulerConfiguration, or its ConfigMap."
    ),
]
Output = Annotated[Format, typer.Option("--output", "-o", help="The output format.")]
Seed = Annotated[
    int, typer.Option("--seed", min=0, max=2**63 - 1, metavar="N", help="Decides how ties fall.")
]
SchedulerName = Annotated[
    str | None,
    typer.Option(
        "--scheduler-name",
        metavar="NAME",
        help="The schedulerName of the pods to take.",
        show_default="the config's, or kscheduler",
    ),
]
LockNamespace = Annotated[
    str | None,
    typer.Option(
        "--lock-object-namespace",
        metavar="NAMESPACE",
        help="Where the Lease is.",
        show_default="kube-system",
        rich_help_panel="Lease",
    ),
]
LockName = Annotated[
    str | None,
    typer.Option(
        "--lock-object-name",
        metavar="NAME",
        help="The Lease's name.",
        show_default="the scheduler's name",
        rich_help_panel="Lease",
    ),
]
