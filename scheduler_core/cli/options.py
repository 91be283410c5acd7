"""The options that commands share. They follow kubectl's."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any, TypeVar

import typer

from scheduler_core.cli.terminal import Format
from scheduler_core.cluster.target import Impersonation, Target
from scheduler_core.model.control_plane import ControlPlane, choose
from scheduler_core.model.errors import InputError, located

T = TypeVar("T")


class TableFormat(StrEnum):
    """The formats of a command whose result is one table."""

    TABLE = "table"
    JSON = "json"
    YAML = "yaml"
    CSV = "csv"


def _contexts(ctx: typer.Context, incomplete: str) -> list[str]:
    from scheduler_core.cluster.kubeconfig import list_contexts

    try:
        known = list_contexts(ctx.params.get("kubeconfig"))
    except InputError:
        return []
    return [name for name in known if name.startswith(incomplete) and name.isprintable()]


def _connection(flag: str, metavar: str, text: str, **more: Any) -> object:
    return typer.Option(flag, metavar=metavar, help=text, rich_help_panel="Connecting", **more)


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
Kubeconfig = Annotated[str | None, _connection("--kubeconfig", "FILE", "The kubeconfig to use.")]
KubeContext = Annotated[
    str | None,
    _connection("--context", "NAME", "The kubeconfig context to use.", autocompletion=_contexts),
]
Config = Annotated[
    str | None,
    typer.Option(
        "--config", metavar="FILE", help="A KubeSchedulerConfiguration, or its ConfigMap."
    ),
]
Output = Annotated[Format, typer.Option("--output", "-o", help="The output format.")]
TableOutput = Annotated[TableFormat, typer.Option("--output", "-o", help="The output format.")]
Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")]
InstanceTypesFile = Annotated[
    str | None,
    typer.Option(
        "--instance-types",
        metavar="FILE",
        help="The instance types that can be launched, with their prices.",
    ),
]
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


def _impersonation(
    as_user: Annotated[str | None, _connection("--as", "USER", "Impersonate this user.")] = None,
    as_groups: Annotated[
        list[str] | None, _connection("--as-group", "GROUP", "And this group. Repeatable.")
    ] = None,
    as_uid: Annotated[str | None, _connection("--as-uid", "UID", "And this UID.")] = None,
) -> Impersonation:
    return Impersonation(as_user or "", tuple(as_groups or ()), as_uid or "")


def _target(
    who: Impersonation, kubeconfig: Kubeconfig = None, context: KubeContext = None
) -> Target:
    return Target(kubeconfig, context, who)


def _version(flag: str, metavar: str, text: str) -> object:
    return typer.Option(flag, metavar=metavar, help=text, rich_help_panel="Kubernetes version")


def _choice(
    kubernetes_version: Annotated[
        str | None,
        _version(
            "--kubernetes-version",
            "VERSION",
            "The version to mirror, such as 1.36. Without it, the cluster's own.",
        ),
    ] = None,
    feature_gates: Annotated[
        list[str] | None,
        _version("--feature-gates", "A=true,B=false", "Gates that differ from their defaults."),
    ] = None,
) -> ControlPlane:
    with located(field="--kubernetes-version"):
        version = choose(kubernetes_version)
    with located(field="--feature-gates"):
        return version.under(choose(feature_gates=",".join(feature_gates or ())))


@dataclass(frozen=True)
class CommonOptions:
    """The options of a command that reads a cluster and prints a result."""

    target: Target
    choice: ControlPlane
    files: Files = None
    config: Config = None
    output: Output = Format.TABLE
    seed: Seed = 0


_GROUPS: dict[type, Callable[..., Any]] = {
    Impersonation: _impersonation,
    Target: _target,
    ControlPlane: _choice,
    CommonOptions: CommonOptions,
}


def group(options: type[T]) -> type[T]:
    """Lets commands take a dataclass of options as one parameter."""
    _GROUPS[options] = options
    return options


def with_groups(command: Callable[..., Any]) -> Callable[..., Any]:
    """Replaces each parameter whose type is in `_GROUPS` with the flags that build its value."""
    own = inspect.signature(command, eval_str=True).parameters
    groups = {
        name: with_groups(_GROUPS[each.annotation])
        for name, each in own.items()
        if each.annotation in _GROUPS
    }
    flags = {name: inspect.signature(built).parameters for name, built in groups.items()}

    @functools.wraps(command, updated=())
    def parse(**given: Any) -> Any:
        for name, built in groups.items():
            given[name] = built(**{flag: given.pop(flag) for flag in flags[name]})
        return command(**given)

    parameters = [each for name, each in own.items() if name not in groups]
    parameters += [each for own_flags in flags.values() for each in own_flags.values()]
    # typer reads both.
    parse.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    parse.__annotations__ = {each.name: each.annotation for each in parameters}
    return parse
