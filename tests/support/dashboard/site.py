"""Every route, and a store in which each has something to show."""

import json

from django.contrib.auth.models import User
from django.urls import URLResolver, get_resolver, reverse

from kscheduler_ui.accounts.models import ApiToken
from kscheduler_ui.accounts.tokens import make_token
from kscheduler_ui.clusters.instance_types import save_instance_types
from kscheduler_ui.clusters.models import Checkpoint
from kscheduler_ui.clusters.scope import Scope
from kscheduler_ui.rebalance import approving
from kscheduler_ui.runs import lifecycle
from kscheduler_ui.runs.models import Run, RunTrace
from scheduler_core.snapshot.instance_types import instance_types_from
from tests.support.build import pod
from tests.support.builders.autoscalers import SIZES
from tests.support.builders.rebalance import EVEN, LOPSIDED
from tests.support.dashboard.running import Running
from tests.support.dashboard.runs import work
from tests.support.manifests import manifest

_OF_A_PLAN = ("untick", "apply-plan")


def routes(resolver=None, inherited=(), namespace=""):
    """Each one's name and parameters. The API has a name for each operation."""
    for entry in (resolver or get_resolver()).url_patterns:
        parameters = [*inherited, *entry.pattern.converters]
        if isinstance(entry, URLResolver):
            inner = f"{entry.namespace}:" if entry.namespace else namespace
            yield from routes(entry, parameters, inner)
        else:
            yield f"{namespace}{entry.name}", parameters


def run_of(cluster, kind, request):
    pk = lifecycle.start(Scope(cluster, None), kind, json.loads(json.dumps(request)), "ada").pk
    work()
    run = Run.objects.get(pk=pk)
    assert run.state == Run.State.DONE, run.verdict
    return run


def addresses():
    """Fills the store, and returns an address for each route."""
    gang = manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", "web", spec={"minMember": 2})
    running = Running(*LOPSIDED, gang, pod("web", requests={"cpu": "64"}))
    running.observe("web")
    running.recorder.flush()
    save_instance_types(running.cluster, instance_types_from([SIZES], "types.json"), "types.json")
    Checkpoint.objects.update(name="kept")
    scenario = run_of(running.cluster, "scenario", {"steps": [{"cordon": "n1"}]})
    plan = run_of(running.cluster, "rebalance", {"policy": EVEN})
    application = approving.approve(plan, approving.evictions_of(plan), "ada")
    make_token(User.objects.create_user("ada"), "ci")
    attempt = RunTrace.objects.filter(run=scenario).first().attempt
    values = {"scope": "demo", "cluster": "demo", "key": "default/web", "name": "n1"}
    values |= {"number": 1, "attempt": attempt, "token": "spent"}

    def pk_for(name):
        if "snapshot" in name or name == "download":
            return Checkpoint.objects.get().pk
        if name == "revoke-token":
            return ApiToken.objects.get().pk
        return (
            application.pk
            if "application" in name
            else (plan if name in _OF_A_PLAN else scenario).pk
        )

    return {
        name: reverse(name, kwargs={key: values.get(key) or pk_for(name) for key in parameters})
        for name, parameters in routes()
    }
