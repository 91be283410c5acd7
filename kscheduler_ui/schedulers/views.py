from collections import Counter
from dataclasses import dataclass

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from kscheduler_ui.audit.log import audit
from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.engines import engine_for
from kscheduler_ui.clusters.following import following_of
from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.clusters.scope import Page, Scope, cluster_page
from kscheduler_ui.common.roles import Role, requires
from kscheduler_ui.decisions.models import StoredDecision
from kscheduler_ui.decisions.queries import newest
from kscheduler_ui.schedulers.agreement import WINDOW, Agreement, agreement_with
from kscheduler_ui.schedulers.forms import MirroredConfigForm
from scheduler_core.framework.filtering import num_nodes_to_find

_MAX_SCHEDULERS = 20


@dataclass(frozen=True)
class SchedulerRow:
    name: str
    mirrored: bool
    ours: bool
    pods: int
    backlog: int
    last_binding: StoredDecision | None
    agreement: Agreement | None


@cluster_page
def schedulers(request: HttpRequest, scope: Scope, at: ClusterAt) -> Page:
    following = getattr(scope.cluster, "following", None)
    configuration = following.mirrored if following else at.checkpoint.configuration
    engine = engine_for(configuration)
    own = engine_for(following.own).profiles if following else {}
    pods = at.pods.schedulers
    backlog = Counter(pod.scheduler_name for pod in at.state.waiting.values())
    names = sorted({*pods, *own}, key=lambda name: (not backlog[name], -pods[name], name))
    rows = [
        SchedulerRow(
            name,
            name in engine.profiles,
            name in own,
            pods[name],
            backlog[name],
            _last_binding(scope.cluster, name),
            agreement_with(name, configuration) if name in engine.profiles else None,
        )
        for name in sorted(names[:_MAX_SCHEDULERS], key=lambda name: -pods[name])
    ]
    size = len(at.state.nodes)
    sample = num_nodes_to_find(size, engine.config.percentage_of_nodes_to_score or 0)
    return "schedulers/schedulers.html", {
        "rows": rows,
        "left_out": len(names) - len(rows),
        "following": following,
        "configuration": configuration,
        "window": WINDOW,
        "sample": sample if sample < size else None,
    }


def _last_binding(cluster: Cluster, scheduler: str) -> StoredDecision | None:
    return next(iter(newest(cluster.pk, {"scheduler": [scheduler], "outcome": ["bound"]}, 1)), None)


@require_http_methods(["GET", "POST"])
@requires(Role.ADMIN)
def mirrored_config(request: HttpRequest, scope: str) -> HttpResponse:
    parsed = Scope.parse(scope)
    following = following_of(parsed)
    form = MirroredConfigForm(*((request.POST, request.FILES) if request.method == "POST" else ()))
    if form.is_valid():
        with transaction.atomic():
            audit(request, parsed.cluster, f"set the mirrored config to {form.save(following)}")
        messages.success(request, "Decisions from now on are judged by the new config.")
        return redirect("schedulers", parsed.cluster.slug)
    context = {"scope": parsed, "form": form}
    return render(request, "schedulers/config.html", context, status=400 if form.errors else 200)
