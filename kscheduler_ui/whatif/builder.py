"""The scenario page. The YAML is its whole state, and the forms only add to it."""

from typing import Any

import yaml
from django.http import HttpRequest
from msgspec.structs import replace

from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.runs.forms import SchedulerForm
from kscheduler_ui.whatif.step_form import StepForm
from scheduler_core import InputError
from scheduler_core.simulate.scenario import Scenario, SchedulerChange, parse_scenario, to_document
from scheduler_core.simulate.steps import describe

_MAX_SUGGESTIONS = 300


def as_yaml(scenario: Scenario) -> str:
    return yaml.safe_dump(to_document(scenario), sort_keys=False, allow_unicode=True)


class Builder:
    def __init__(self, request: HttpRequest, at: ClusterAt, start_from: Scenario) -> None:
        self._at = at
        self.error = ""
        self.scenario = start_from
        self.text = as_yaml(start_from)
        self.step_form = StepForm(at, initial=request.GET.dict())
        self.scheduler_form = SchedulerForm(config=at.simulation_config)
        self.ready: Scenario | None = None
        """What to run, if that was asked for and all is well."""
        if request.method == "POST":
            self._take(request)

    def context(self) -> dict[str, Any]:
        known, names = self._at.pods.workloads, self._at.state.nodes.names
        workloads = self._at.remember(
            "workload names",
            lambda: sorted({f"{space}/{workload.partition('/')[2]}" for space, workload in known}),
        )
        return {
            "builder": self,
            "scheduler_form": self.scheduler_form,
            "steps": describe(Scenario(steps=self.scenario.steps)),
            "changes": describe(Scenario(scheduler=self.scenario.scheduler)),
            "node_names": names[:_MAX_SUGGESTIONS],
            "workload_names": workloads[:_MAX_SUGGESTIONS],
        }

    def _take(self, request: HttpRequest) -> None:
        post = request.POST
        self.text = post.get("yaml", "")
        self.scheduler_form = SchedulerForm(post, request.FILES, config=self._at.simulation_config)
        try:
            if self.text.strip():
                self.scenario = parse_scenario(self.text.encode())
        except InputError as error:
            self.error = str(error)
        steps = list(self.scenario.steps)
        if (index := post.get("remove", "")).isdecimal() and not self.error:
            del steps[int(index) : int(index) + 1]
            self._keep(replace(self.scenario, steps=tuple(steps)))
            self.step_form = StepForm(self._at, initial=post.dict())
            return
        self.step_form = StepForm(self._at, post, first=not steps)
        if not (self.step_form.is_valid() & self.scheduler_form.is_valid()) or self.error:
            return
        steps += filter(None, [self.step_form.step])
        written, chosen = self.scenario.scheduler, self.scheduler_form.change()
        # A browser forgets a chosen file with the page, so that goes into the YAML at once.
        with_file = replace(written, config=chosen.config or written.config)
        scenario = replace(self.scenario, steps=tuple(steps), scheduler=with_file)
        if "add" in post:
            self._keep(scenario)
            self.step_form = StepForm(self._at)
            return
        change = SchedulerChange(
            with_file.config, chosen.preset or written.preset, written.weights | chosen.weights
        )
        try:
            self._at.simulation_engine(change.applied_to(self._at.simulation_config))
            self.ready = replace(scenario, scheduler=change)
        except InputError as error:
            self.error = str(error)

    def _keep(self, scenario: Scenario) -> None:
        self.scenario, self.text = scenario, as_yaml(scenario)
