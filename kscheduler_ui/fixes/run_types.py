"""The run that searches for the fixes of a pod, or of a stalled workload."""

from typing import Any

import msgspec
from django.http import HttpRequest

from kscheduler_ui.runs.models import Run
from kscheduler_ui.runs.types import RunContext, RunOutput, RunRequest, RunType, Table
from scheduler_core import InputError
from scheduler_core.analysis.fixes import FixReport, find_workload_fixes
from scheduler_core.model.pod import Pod
from scheduler_core.model.workloads import WorkloadKey
from scheduler_core.rebalance.room_fix import find_all_fixes
from scheduler_core.state.objects import owner_of

RUN_TYPE = "fixes"
_FORMS = {"pod": "namespace/name", "workload": "namespace/Kind/name"}


def is_workload(subject: str) -> bool:
    return subject.count("/") == 2


class FixesRun(RunType):
    template = "fixes/run.html"

    def title(self, request: RunRequest) -> str:
        return f"fixes for {self.subject(request)}"

    def subject(self, request: RunRequest) -> str:
        field = "workload" if "workload" in request and "pod" not in request else "pod"
        if unknown := sorted(request.keys() - {field}):
            raise InputError("is not a field: give only pod or workload", field=unknown[0])
        key, form = request.get(field), _FORMS[field]
        parts = key.split("/") if isinstance(key, str) and key.isprintable() else []
        if len(parts) != len(form.split("/")) or not all(parts):
            raise InputError(f"must be {form}", field=field)
        return "/".join(parts)

    def is_short(self, request: RunRequest) -> bool:
        return True

    def work(self, ctx: RunContext) -> RunOutput:
        key = self.subject(ctx.request)
        with ctx.cluster() as at:
            if is_workload(key):
                workload = WorkloadKey(*key.split("/"))
                if owner_of(at.state.objects, workload) is None:
                    raise InputError(f"there is no workload {key} in this view of the cluster")
                found = find_workload_fixes(workload, ctx.analysis(at))
            elif pod := at.state.objects.get(Pod, key):
                found = find_all_fixes(pod, ctx.analysis(at))
            else:
                raise InputError(f"there is no pod {key} in this view of the cluster")
        return RunOutput(found.verdict, bool(found.fixes) or not found.needed, found)

    def context(self, request: HttpRequest, run: Run, data: Any) -> dict[str, Any]:
        return {
            "findings": msgspec.convert(data, FixReport),
            "of_workload": is_workload(run.subject),
        }

    def table(self, data: Any) -> Table:
        yield "rank", "fix", "node", "victims", "side effects", "commands"
        for rank, fix in enumerate(msgspec.convert(data, FixReport).fixes, 1):
            victims, effects = " ".join(fix.victims), " ".join(fix.side_effects)
            yield rank, fix.title, fix.node, victims, effects, " && ".join(fix.commands)
