from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods

from kscheduler_ui.capacity.forms import FORMS
from kscheduler_ui.clusters.cache import open_cluster
from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.scope import Scope, frame
from kscheduler_ui.common.roles import Role, requires
from kscheduler_ui.runs.views import start_run
from scheduler_core import InputError
from scheduler_core.analysis.capacity.offers import SIZE_FORMULA

_MAX_SUGGESTIONS = 300


@require_http_methods(["GET", "POST"])
@requires(Role.OPERATOR)
def capacity(request: HttpRequest, scope: str) -> HttpResponse:
    parsed, asked = Scope.parse(scope), request.POST.get("question", "")
    initial = {"workload": request.GET.get("workload", "")}
    forms = {
        form.kind: form(request.POST if form.kind == asked else None, initial=initial)
        for form in FORMS
    }
    if asked in forms and forms[asked].is_valid():
        try:
            return start_run(request, parsed, asked, forms[asked].request())
        except InputError as error:
            forms[asked].add_error(None, str(error))
    with open_cluster(parsed.cluster, parsed.revision, wait=request.method == "POST") as at:
        context = frame(parsed, at) | {
            "forms": forms,
            "workloads": at.remember("scalable workloads", lambda: _largest_workloads(at)),
            "pending": len(at.state.waiting),
            "formula": SIZE_FORMULA,
        }
    status = 400 if request.method == "POST" else 200
    return render(request, "capacity/capacity.html", context, status=status)


def _largest_workloads(at: ClusterAt) -> list[str]:
    sizes = at.pods.unfinished.most_common()
    named = ((namespace, *workload.split("/", 1)) for (namespace, workload), _ in sizes)
    names = [f"{namespace}/{name}" for namespace, kind, name in named if kind != "DaemonSet"]
    return sorted(set(names[:_MAX_SUGGESTIONS]))
