from typing import Any

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from kscheduler_ui.audit.log import audit
from kscheduler_ui.audit.models import AuditEntry
from kscheduler_ui.clusters.following import following_of, live_config_of, own_names
from kscheduler_ui.clusters.models import Following
from kscheduler_ui.clusters.presence import presence_of
from kscheduler_ui.clusters.scope import Scope
from kscheduler_ui.common.roles import Role, requires, role_of
from kscheduler_ui.live import switch
from kscheduler_ui.live.forms import LiveSettingsForm
from scheduler_core import InputError
from scheduler_core.cluster.connection import ClusterError
from scheduler_core.live.status import QueuePart
from scheduler_core.model.pod import DEFAULT_SCHEDULER
from scheduler_core.model.text import listed

_PLACES = {
    "active": ("Active", "Next to be tried, by priority."),
    "backoff": ("Backing off", "To be tried again after a short pause."),
    "unschedulable": ("Unschedulable", "Parked until something happens that could help."),
    "gated": ("Gated", "Held back before their first attempt."),
    "permit": ("Waiting at Permit", "They hold a node until a plugin allows them."),
    "binding": ("Being written", "Their binding, volumes or preemption are under way."),
}


@require_safe
def queue(request: HttpRequest, scope: str) -> HttpResponse:
    following = following_of(Scope.parse(scope))
    presence = presence_of(following.cluster)
    parts = presence.status.queue if presence else {}
    places = [(key, *words, parts.get(key, QueuePart())) for key, words in _PLACES.items()]
    return render(request, "live/queue.html", _context(following) | {"places": places})


@require_safe
def live(request: HttpRequest, scope: str) -> HttpResponse:
    following = following_of(Scope.parse(scope))
    entries = AuditEntry.objects.filter(cluster=following.cluster).order_by("-pk")[:20]
    schedule = getattr(following.cluster, "schedule", None)
    context = {
        "audit": entries if role_of(request.user) >= Role.ADMIN else None,
        "evicting": following.cluster.application_set.filter(finished=None).first(),
        "automatic": schedule if schedule and schedule.automatic else None,
        "lease": live_config_of(following).lease,
        "pods": switch.waiting_for_us(following),
        "stop_command": switch.stop_command(following),
    }
    return render(request, "live/live.html", _context(following) | context)


@require_http_methods(["GET", "POST"])
@requires(Role.ADMIN)
def switch_on(request: HttpRequest, scope: str) -> HttpResponse:
    following = following_of(Scope.parse(scope))
    context = _context(following)
    rights, pods = switch.check_rights(following), switch.waiting_for_us(following, wait=True)
    possible = rights.passed and pods is not None and following.enabled
    error = ""
    if request.method == "POST" and possible:
        error = _unconfirmed(request, context) or _lift_stop(following)
        if not error:
            _set_live(request, following, True)
            return redirect("live", following.cluster.slug)
    context |= {"rights": rights, "pods": pods, "possible": possible, "error": error}
    status = 409 if request.method == "POST" else 200
    return render(request, "live/switch_on.html", context, status=status)


@require_http_methods(["GET", "POST"])
@requires(Role.ADMIN)
def switch_off(request: HttpRequest, scope: str) -> HttpResponse:
    following = following_of(Scope.parse(scope))
    if request.method == "POST":
        _set_live(request, following, False)
        return redirect("live", following.cluster.slug)
    context = _context(following) | {"pods": switch.waiting_for_us(following)}
    return render(request, "live/switch_off.html", context)


@require_http_methods(["GET", "POST"])
@requires(Role.ADMIN)
def change_settings(request: HttpRequest, scope: str) -> HttpResponse:
    following = following_of(Scope.parse(scope))
    data = (request.POST, request.FILES) if request.method == "POST" else ()
    form = LiveSettingsForm(following, *data)
    if form.is_valid():
        with transaction.atomic():
            form.save()
            what = f"config {following.own.digest} for {listed(own_names(following))}"
            audit(request, following.cluster, f"set live mode's settings: {what}")
        messages.success(request, "The settings are saved.")
        return redirect("live", following.cluster.slug)
    context = _context(following) | {"form": form}
    return render(request, "live/settings.html", context, status=400 if form.errors else 200)


def _context(following: Following) -> dict[str, Any]:
    names = own_names(following)
    return {
        "scope": Scope(following.cluster, None),
        "following": following,
        "names": names,
        "takes_default": DEFAULT_SCHEDULER in names,
    }


def _unconfirmed(request: HttpRequest, context: dict[str, Any]) -> str:
    if request.POST.get("config") != context["following"].own.digest:
        return "The settings changed while you were reading. Check them again."
    if context["takes_default"] and request.POST.get("typed", "").strip() != DEFAULT_SCHEDULER:
        return f"Type {DEFAULT_SCHEDULER} to confirm."
    return ""


def _lift_stop(following: Following) -> str:
    try:
        switch.lift_stop(following)
    except (ClusterError, InputError) as error:
        return f"The Lease could not be written: {error}"
    return ""


@transaction.atomic
def _set_live(request: HttpRequest, following: Following, live: bool) -> None:
    Following.objects.filter(pk=following.pk).update(live=live)
    action = f"switched live mode {'on' if live else 'off'} for {listed(own_names(following))}"
    audit(request, following.cluster, action)
