"""Right-sizing and colocation as runs."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
import yaml
from django.http import HttpRequest

from kscheduler_ui.clusters.usage import profiles_at
from kscheduler_ui.common.http import page_of
from kscheduler_ui.runs.models import Run
from kscheduler_ui.runs.types import RunContext, RunOutput, RunRequest, RunType, Table
from scheduler_core.analysis.usage.colocation import (
    BatchRoom,
    Colocation,
    ColocationQuestion,
    colocate,
)
from scheduler_core.analysis.usage.right_size import RightSize, right_size
from scheduler_core.analysis.usage.sizing import RightSizeQuestion
from scheduler_core.model.decoding import convert
from scheduler_core.model.pod import Pod

_ROWS = 25


class RightSizeRun(RunType):
    template = "usage/right_size.html"
    result_type = RightSize
    section = "usage", "Usage"

    def title(self, request: RunRequest) -> str:
        convert(request, RightSizeQuestion)
        return "right-size the requests"

    def work(self, ctx: RunContext) -> RunOutput:
        question = convert(ctx.request, RightSizeQuestion)
        with ctx.cluster() as at:
            result = right_size(ctx.trials(at), profiles_at(at), question)
            if result.workloads:
                result.notes[:0] = at.notes(at.state.objects.of(Pod), "drain")
        return RunOutput(result.verdict, result.ok, result, judged=not result.doubtful)

    def context(self, request: HttpRequest, run: Run, result: RightSize) -> dict[str, Any]:
        show = request.GET.get("show", "") if result.workloads else "left"
        lists: dict[str, Sequence[object]] = {"left": result.left_alone, "nodes": result.spare}
        return {
            "result": result,
            "rule": convert(run.request, RightSizeQuestion).rule(),
            "requested": [(r, abs(amount), amount > 0) for r, amount in result.requested.items()],
            "show": show if show in lists else "",
            "page": page_of(request, lists.get(show, result.workloads), _ROWS),
            "yaml": result.scenario
            and yaml.dump(result.scenario, Dumper=yaml.CSafeDumper, sort_keys=False),
        }

    def table(self, data: Any) -> Table:
        result = msgspec.convert(data, RightSize)
        facts = "container", "resource", "request", "used", "to", "samples", "hours"
        yield "workload", "pods", *facts, "command", "remarks"
        for advice in result.workloads:
            for change in advice.changes:
                numbers = (getattr(change, name) for name in facts)
                remarks = "; ".join(advice.cautions)
                yield advice.workload, advice.pods, *numbers, advice.command, remarks
        for left in result.left_alone:
            yield left.workload, "", *[""] * len(facts), "", left.why


class ColocationRun(RunType):
    template = "usage/colocation.html"
    result_type = Colocation
    section = "usage", "Usage"

    def title(self, request: RunRequest) -> str:
        question = convert(request, ColocationQuestion)
        question.needs()
        return f"colocate batch pods of {question.shape()}"

    def work(self, ctx: RunContext) -> RunOutput:
        question = convert(ctx.request, ColocationQuestion)
        with ctx.cluster() as at:
            result = colocate(ctx.trials(at), profiles_at(at), question)
        return RunOutput(result.verdict, result.ok, result)

    def context(self, request: HttpRequest, run: Run, result: Colocation) -> dict[str, Any]:
        closed = request.GET.get("show") == "closed" or not result.nodes
        rows: Sequence[object] = result.closed if closed else result.nodes
        return {
            "result": result,
            "margin": convert(run.request, ColocationQuestion).margin,
            "closed": closed,
            "reasons": Counter(node.reason for node in result.closed).most_common(),
            "page": page_of(request, rows, _ROWS),
        }

    def table(self, data: Any) -> Table:
        result = msgspec.convert(data, Colocation)
        amounts = [
            r + name.title() for r in ("cpu", "memory") for name in BatchRoom.__struct_fields__
        ]
        yield "node", "zone", "pool", "pods", *amounts, "why"
        for node in result.nodes:
            numbers = msgspec.structs.astuple(node.cpu) + msgspec.structs.astuple(node.memory)
            yield node.node, node.zone, node.pool, node.pods, *numbers, node.limit
        for closed in result.closed:
            yield closed.node, closed.zone, closed.pool, 0, *[""] * len(amounts), closed.why
