from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from kscheduler_ui.audit.models import AuditEntry
from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.common.http import csv_download, page_of
from kscheduler_ui.common.roles import Role, role_required

_MAX_WORDS = 10


@require_safe
@role_required(Role.ADMIN)
def entries(request: HttpRequest) -> HttpResponse:
    context = {
        "page": page_of(request, _matching(request)),
        "clusters": Cluster.objects.order_by("name"),
        "filtered": request.GET.get("q") or request.GET.get("cluster"),
    }
    return render(request, "audit/entries.html", context)


@require_safe
@role_required(Role.ADMIN)
def export(request: HttpRequest) -> HttpResponse:
    found = _matching(request).values_list("time", "user", "cluster__name", "action")
    rows = ((time.isoformat(), *rest) for time, *rest in found)
    return csv_download([("time", "who", "cluster", "what"), *rows], "audit.csv")


def _matching(request: HttpRequest) -> QuerySet[AuditEntry]:
    found = AuditEntry.objects.select_related("cluster").order_by("-pk")
    if slug := request.GET.get("cluster"):
        found = found.filter(cluster__slug=slug)
    for word in request.GET.get("q", "").split()[:_MAX_WORDS]:
        found = found.filter(Q(user__icontains=word) | Q(action__icontains=word))
    return found
