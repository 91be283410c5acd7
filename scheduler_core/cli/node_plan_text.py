"""A node plan as text for a terminal, and as a file of NodeClaims."""

from functools import partial
from pathlib import Path

from msgspec.structs import replace

from scheduler_core.analysis.capacity.node_claims import NodeClaims
from scheduler_core.analysis.capacity.node_plan import NodePlan
from scheduler_core.cli.layout import TerminalPage
from scheduler_core.cli.terminal import warn
from scheduler_core.model.errors import InputError
from scheduler_core.model.text import counted, listed


def print_plan(page: TerminalPage, result: NodePlan, most: int) -> None:
    table = partial(page.titled_table, most=most)
    rows = [
        (f"{p.shape} ({p.variant})" if p.variant else p.shape, p.zone, p.count, *p.prices)
        for p in result.nodes
    ]
    header = "Shape", "Zone", "Nodes", "Each", "Cost"
    if result.has_steps:
        in_steps = [(str(p.step), *row) for p, row in zip(result.nodes, rows, strict=True)]
        table("Nodes to add", ("Step", *header), in_steps, {3, 4, 5})
    else:
        table("Nodes to add", header, rows, {2, 3, 4})
    if rows:
        page.line(f"Prices are {result.pricing}.", "dim", indent=2)
    if rows and result.evidence:
        page.line(result.evidence, "dim", indent=2)
    limits = [(each.pool, each.field, each.now, each.to) for each in result.limits]
    table("Limits to raise", ("Pool", "Setting", "Now", "Raise to"), limits, {2, 3})
    coming = [(n.name, n.pool, n.instance_type, n.stage) for n in result.incoming if not n.stuck]
    table("On their way", ("Node", "Pool", "Type", "How far"), coming)
    needed = [
        (each.group.name, f"{len(each.group.pods):,}", listed(each.pools, 3, "or"), each.needs)
        for each in result.needed
    ]
    columns = "Workload", "Pods", "Pool", "A node for one pod needs"
    table("The instance type is not known", columns, needed, {1})
    if needed:
        hint = "To plan these nodes, give --instance-types for a NodePool, or --shapes for a group."
        page.line(hint, "dim", indent=2)
    unhelped = [(group.name, f"{len(group.pods):,}", group.cause) for group in result.unhelped]
    table("No new node helps", ("Workload", "Pods", "Why"), unhelped, {1})


def save_node_claims(result: NodePlan, file: Path) -> NodePlan:
    """Also if there are none, so that no earlier plan is left in the file. Raises InputError.

    Returns the plan with a note on it.
    """
    claims = result.node_claims or NodeClaims("", [], ["The plan has no node to add."], [])
    try:
        file.write_text(claims.as_yaml(), encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror}", file=str(file)) from None
    for sentence in claims.left_out:
        warn(f"Warning: {file}: {sentence}")
    saved = f"Saved {counted(len(claims.items), 'NodeClaim')} to {file}."
    if claims.items:
        saved += f" The nodes stay, even empty, until you release them: {claims.release}"
    return replace(result, notes=[*result.notes, saved])
