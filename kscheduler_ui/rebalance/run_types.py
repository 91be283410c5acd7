"""The run that makes a plan."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from django.http import HttpRequest

from kscheduler_ui.clusters.presence import running_in
from kscheduler_ui.rebalance.plan_page import plan_page
from kscheduler_ui.rebalance.question import Question
from kscheduler_ui.runs.models import Run
from kscheduler_ui.runs.types import Request, RunContext, RunOutput, RunType
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.rebalance.plan import Plan
from scheduler_core.rebalance.planner import plan_and_state
from scheduler_core.rebalance.wording import table_of
from scheduler_core.simulate.measures import node_uses


class RebalanceRun(RunType):
    template = "rebalance/plan.html"
    section = "rebalance", "Rebalance"

    def storable(self, request: Request) -> Request:
        question = Question.of(request)
        return request if question.preset else request | {"policy": question.read_policy().document}

    def title(self, request: Request) -> str:
        return Question.of(request).title

    def work(self, job: RunContext) -> RunOutput:
        question = Question.of(job.request)
        policy, left_out = question.read_policy(), set(question.leave_out)
        with job.cluster() as at:
            engine, running = at.simulation_engine(), running_in(job.run.cluster)
            context = AnalysisContext(
                at.state, engine, at.now, running=running, progress=job.progress
            )
            plan, after = plan_and_state(policy, context, left_out)
            maps = {"nodesBefore": node_uses(at.state), "nodesAfter": node_uses(after)}
            pods = {entry.pod for entry in plan.candidates}
            plan.notes.extend(at.notes(pods, "move" if plan.evictions else None))
        # A preset may be tuned in a later release, and a plan is applied by the policy it had.
        data = msgspec.to_builtins(plan) | maps | {"policy": policy.document}
        return RunOutput(plan.verdict, True, data)

    def context(self, request: HttpRequest, run: Run, data: Any) -> dict[str, Any]:
        return plan_page(request, run, data)

    def table(self, data: Any) -> Iterable[Sequence[object]]:
        return table_of(msgspec.convert(data, Plan))
