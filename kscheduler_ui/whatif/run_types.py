from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
from django.db.models import Model
from django.http import HttpRequest

from kscheduler_ui.clusters import history
from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.engines import is_trusted
from kscheduler_ui.runs.models import Run, RunHistory, RunTrace
from kscheduler_ui.runs.storable import storable_scenario
from kscheduler_ui.runs.types import Request, RunContext, RunOutput, RunType
from kscheduler_ui.whatif.result_page import result_page
from scheduler_core.history.journal import encode_journal
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import listed
from scheduler_core.simulate import Simulation, simulate
from scheduler_core.simulate.caveats import caveats
from scheduler_core.simulate.measures import node_uses
from scheduler_core.simulate.outcome import Outcome, context_of, outcome_of, table_of
from scheduler_core.simulate.scenario import scenario_from, to_document
from scheduler_core.simulate.steps import describe
from scheduler_core.simulate.verdict import verdict_of


class ScenarioRun(RunType):
    """Its request is a Scenario document."""

    template = "whatif/result.html"

    def storable(self, request: Request) -> Request:
        return to_document(storable_scenario(scenario_from(request)))

    def title(self, request: Request) -> str:
        scenario = scenario_from(request)
        return scenario.name or listed(describe(scenario)) or "schedule the Pending pods"

    def work(self, job: RunContext) -> RunOutput:
        scenario = scenario_from(job.request)
        with job.cluster() as at:
            engine = at.simulation_engine(scenario.scheduler.applied_to(at.simulation_config))
            simulation = simulate(at.state, engine, at.now, scenario, progress=job.progress)
            outcome = outcome_of(simulation)
            outcome.notes[:0] = at.notes(
                simulation.last_attempts, "drain" if scenario.drains else None
            )
            outcome.notes.extend(caveats(scenario, simulation))
            maps = {"nodesBefore": node_uses(at.state), "nodesAfter": node_uses(simulation.state)}
            rows = list(_rows(job.run, at, simulation))
        data = msgspec.to_builtins(outcome) | maps
        asked = {step.reschedule.pod for step in scenario.steps if step.reschedule}
        waiting = [pod for pod in outcome.unschedulable if not scenario.steps or pod.pod in asked]
        return RunOutput(
            verdict_of(scenario, outcome),
            not (outcome.casualties or waiting or outcome.not_judged),
            data,
            rows,
        )

    def context(self, request: HttpRequest, run: Run, data: Any) -> dict[str, Any]:
        return result_page(request, run, data)

    def table(self, data: Any) -> Iterable[Sequence[object]]:
        return table_of(msgspec.convert(data, Outcome))


def _rows(run: Run, at: ClusterAt, simulation: Simulation) -> Iterator[Model]:
    base, config = at.checkpoint.configuration, simulation.sandbox.engine.config
    yield RunHistory(
        run=run,
        configuration=history.keep_configuration(
            run.cluster, config, base.path if is_trusted(config, base) else None
        ),
        nodes=simulation.state.nodes.names,
        journal=encode_journal((at.now, change) for change in simulation.journal),
    )
    for key, attempt in simulation.last_attempts.items():
        pod = simulation.state.objects.get(Pod, key) or simulation.sandbox.removed[key]
        context = msgspec.to_builtins(context_of(pod, simulation))
        yield RunTrace(run=run, attempt=attempt, context=context, trace=simulation.traces[attempt])
