"""The run that searches for a pod's fixes."""

from typing import Any

import msgspec
from django.http import HttpRequest

from kscheduler_ui.runs.models import Run
from kscheduler_ui.runs.types import RunContext, RunOutput, RunRequest, RunType, Table
from scheduler_core import InputError
from scheduler_core.analysis.fixes import FixReport
from scheduler_core.model.pod import Pod
from scheduler_core.rebalance.room_fix import find_all_fixes

RUN_TYPE = "fixes"


class FixesRun(RunType):
    template = "fixes/run.html"

    def title(self, request: RunRequest) -> str:
        return f"fixes for {self.subject(request)}"

    def subject(self, request: RunRequest) -> str:
        if unknown := sorted(request.keys() - {"pod"}):
            raise InputError("is not a field: give only pod", field=unknown[0])
        key = request.get("pod")
        parts = key.split("/") if isinstance(key, str) and key.isprintable() else []
        if len(parts) != 2 or not all(parts):
            raise InputError("must be namespace/name", field="pod")
        return "/".join(parts)

    def work(self, ctx: RunContext) -> RunOutput:
        key = self.subject(ctx.request)
        with ctx.cluster() as at:
            pod = at.state.objects.get(Pod, key)
            if pod is None:
                raise InputError(f"there is no pod {key} in this view of the cluster")
            found = find_all_fixes(pod, ctx.analysis(at))
        return RunOutput(found.verdict, bool(found.fixes) or not found.needed, found)

    def context(self, request: HttpRequest, run: Run, data: Any) -> dict[str, Any]:
        return {"findings": msgspec.convert(data, FixReport)}

    def table(self, data: Any) -> Table:
        yield "rank", "fix", "node", "victims", "side effects", "commands"
        for rank, fix in enumerate(msgspec.convert(data, FixReport).fixes, 1):
            victims, effects = " ".join(fix.victims), " ".join(fix.side_effects)
            yield rank, fix.title, fix.node, victims, effects, " && ".join(fix.commands)
