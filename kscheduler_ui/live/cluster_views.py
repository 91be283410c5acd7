"""Connecting, pausing and removing clusters."""

from django.conf import settings
from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_http_methods

from kscheduler_ui.audit.log import audit
from kscheduler_ui.audit.models import AuditEntry
from kscheduler_ui.clusters.following import follow, following_of
from kscheduler_ui.clusters.history import delete_in_batches
from kscheduler_ui.clusters.instance_types import remove_instance_types
from kscheduler_ui.clusters.models import Cluster, Configuration, Following
from kscheduler_ui.clusters.scope import Scope, cluster_view
from kscheduler_ui.clusters.status import connection_status
from kscheduler_ui.common.roles import Role, role_required
from kscheduler_ui.decisions.models import NodeList
from scheduler_core import InputError
from scheduler_core.cluster.kubeconfig import list_contexts


@require_http_methods(["GET", "POST"])
@role_required(Role.ADMIN)
def clusters(request: HttpRequest) -> HttpResponse:
    """Only the server's own kubeconfig is offered: an uploaded one could run any program."""
    offered: dict[str, str] = {}
    try:
        offered = {} if settings.DEMO else list_contexts(settings.KUBECONFIG)
        if (context := request.POST.get("context")) in offered:
            cluster = follow(settings.KUBECONFIG, context).cluster
            audit(request, cluster, f"connected the context {context}")
            return redirect("overview", cluster.slug)
        if request.method == "POST":
            messages.error(request, "The server's kubeconfig has no such context.")
    except InputError as error:
        messages.error(request, str(error))
    followed = Following.objects.select_related("cluster__engine").order_by("cluster__name")
    known = {(following.context, following.server) for following in followed}
    others = sorted(set(offered.items()) - known)
    rows = [(following, connection_status(following.cluster)) for following in followed]
    return render(request, "live/clusters.html", {"followed": rows, "offered": others})


@cluster_view("POST", role=Role.ADMIN)
def set_following(request: HttpRequest, scope: Scope) -> HttpResponse:
    following, enabled = following_of(scope), "resume" in request.POST
    if following.live and not enabled:
        messages.error(request, "Switch live mode off first.")
        return redirect("live", following.cluster.slug)
    with transaction.atomic():
        Following.objects.filter(pk=following.pk).update(enabled=enabled)
        Cluster.objects.filter(pk=following.cluster_id).update(opened=timezone.now())
        audit(request, following.cluster, f"{'resumed' if enabled else 'paused'} following")
    return redirect("clusters")


@cluster_view("GET", "POST", role=Role.ADMIN)
def remove(request: HttpRequest, scope: Scope) -> HttpResponse:
    following = following_of(scope)
    cluster = following.cluster
    if following.enabled or cluster.source == Cluster.Source.DEMO:
        messages.error(request, "Only a real cluster that is paused can be removed.")
        return redirect("clusters")
    if request.method == "GET":
        snapshots = cluster.checkpoint_set.exclude(name="").count()
        runs = cluster.run_set.filter(parent=None).count()
        context = {"cluster": cluster, "snapshots": snapshots, "runs": runs}
        return render(request, "live/remove.html", context)
    _remove(request, cluster)
    messages.success(request, f"Removed {cluster.name}.")
    return redirect("clusters")


def _remove(request: HttpRequest, cluster: Cluster) -> None:
    """Delete every app's rows of the cluster. Only its name and its audit entries stay."""
    relations = [r for r in Cluster._meta.related_objects if r.related_model is not AuditEntry]
    # Other rows refer to these two.
    relations.sort(key=lambda relation: relation.related_model in (NodeList, Configuration))
    rows = {r: r.field.model._default_manager.filter(cluster=cluster) for r in relations}
    # Its settings go first. Without them, an engine that is still stopping can write nothing more.
    with transaction.atomic():
        remove_instance_types(cluster)
        for relation in relations:
            if relation.one_to_one:
                rows[relation].delete()
        audit(request, cluster, "removed the cluster and its history")
    for each in rows.values():
        delete_in_batches(each)
