import shlex
from typing import Any

from django import forms
from django.contrib import messages
from django.core.validators import RegexValidator
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from kscheduler_ui.audit.log import audit
from kscheduler_ui.audit.models import AuditEntry
from kscheduler_ui.clusters import history
from kscheduler_ui.clusters.cache import open_cluster
from kscheduler_ui.clusters.engines import engine_for
from kscheduler_ui.clusters.following import (
    check_rbac,
    connect,
    following_of,
    live_config_of,
    own_names,
)
from kscheduler_ui.clusters.models import Cluster, Following
from kscheduler_ui.clusters.scope import Scope, cluster_view
from kscheduler_ui.clusters.status import connection_status
from kscheduler_ui.common.forms import ConfigField
from kscheduler_ui.common.http import LoadingError, MissingError
from kscheduler_ui.common.roles import Role, role_of
from scheduler_core import InputError
from scheduler_core.cluster import lease
from scheduler_core.cluster.connection import ClusterError
from scheduler_core.live.scheduler.config import build_live_config
from scheduler_core.live.status import QueuePart
from scheduler_core.model.pod import DEFAULT_SCHEDULER, Pod
from scheduler_core.model.text import listed

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_HINT = "Use lower-case letters, digits and hyphens, beginning and ending with a letter or digit."
_QUEUE_PARTS = {
    "active": ("Active", "Next to be tried, by priority."),
    "backoff": ("Backing off", "To be tried again after a short pause."),
    "unschedulable": ("Unschedulable", "Parked until something happens that could help."),
    "gated": ("Gated", "Held back before their first attempt."),
    "permit": ("Waiting at Permit", "They hold a node until a plugin allows them."),
    "binding": ("Being written", "Their binding, volumes or preemption are under way."),
}


class LiveSettingsForm(forms.Form):
    name = forms.CharField(
        label="Scheduler name",
        max_length=63,
        validators=[RegexValidator(rf"\A{_LABEL}(\.{_LABEL})*\Z", _HINT)],
        help_text="Live mode takes the pods with this schedulerName. Its Lease has this name too.",
    )
    lease_namespace = forms.CharField(
        label="Namespace of the Lease",
        max_length=63,
        validators=[RegexValidator(rf"\A{_LABEL}\Z", _HINT)],
    )
    config = ConfigField(
        label="New scheduler config",
        required=False,
        help_text="A KubeSchedulerConfiguration or its ConfigMap. A Lease that it names wins.",
    )

    def __init__(self, following: Following, *data: Any) -> None:
        self._following, self._engine = following, engine_for(following.own)
        name = next(iter(self._engine.profiles))
        super().__init__(*data)
        self.initial = {"name": name, "lease_namespace": following.lease_namespace}

    def clean(self) -> None:
        uploaded, name = self.cleaned_data.get("config"), self.cleaned_data.get("name")
        if self._following.live:
            raise forms.ValidationError("Switch live mode off first, so that it is confirmed anew.")
        if uploaded and uploaded.extenders:
            raise forms.ValidationError(
                "An uploaded config may not call extenders, and binding without them could put "
                "pods where they must not go. Give it with `kscheduler serve --live-config`."
            )
        try:
            self._config = build_live_config(uploaded or self._engine.config, name=name).config
        except InputError as error:
            raise forms.ValidationError(str(error)) from None

    def save(self) -> None:
        following = self._following
        path = None if self.cleaned_data["config"] else following.own.path
        following.own = history.store_configuration(following.cluster, self._config, path)
        following.lease_namespace = self.cleaned_data["lease_namespace"]
        following.save(update_fields=["own", "lease_namespace"])


@cluster_view()
def queue(request: HttpRequest, scope: Scope) -> HttpResponse:
    following = following_of(scope)
    connection = connection_status(following.cluster)
    parts = connection.status.queue if connection else {}
    places = [(key, *words, parts.get(key, QueuePart())) for key, words in _QUEUE_PARTS.items()]
    return render(request, "live/queue.html", _context(following) | {"places": places})


@cluster_view()
def live(request: HttpRequest, scope: Scope) -> HttpResponse:
    following = following_of(scope)
    entries = AuditEntry.objects.filter(cluster=following.cluster).order_by("-pk")[:20]
    schedule = getattr(following.cluster, "schedule", None)
    context = {
        "audit": entries if role_of(request.user) >= Role.ADMIN else None,
        "evicting": following.cluster.application_set.filter(finished=None).first(),
        "automatic": schedule if schedule and schedule.automatic else None,
        "lease": live_config_of(following).lease,
        "pods": _waiting_pods(following),
        "stop_command": stop_command(following),
    }
    return render(request, "live/live.html", _context(following) | context)


@cluster_view("GET", "POST", role=Role.ADMIN)
def switch_on(request: HttpRequest, scope: Scope) -> HttpResponse:
    following = following_of(scope)
    context = _context(following)
    rbac, pods = check_rbac(following), _waiting_pods(following, wait=True)
    possible = rbac.passed and pods is not None and following.enabled
    error = ""
    if request.method == "POST" and possible:
        error = _confirmation_error(request, context) or _clear_lease_switch(following)
        if not error:
            _set_live(request, following, True)
            return redirect("live", following.cluster.slug)
    context |= {"rbac": rbac, "pods": pods, "possible": possible, "error": error}
    status = 409 if request.method == "POST" else 200
    return render(request, "live/switch_on.html", context, status=status)


@cluster_view("GET", "POST", role=Role.ADMIN)
def switch_off(request: HttpRequest, scope: Scope) -> HttpResponse:
    following = following_of(scope)
    if request.method == "POST":
        _set_live(request, following, False)
        return redirect("live", following.cluster.slug)
    context = _context(following) | {"pods": _waiting_pods(following)}
    return render(request, "live/switch_off.html", context)


@cluster_view("GET", "POST", role=Role.ADMIN)
def change_settings(request: HttpRequest, scope: Scope) -> HttpResponse:
    following = following_of(scope)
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


def _confirmation_error(request: HttpRequest, context: dict[str, Any]) -> str:
    if request.POST.get("config") != context["following"].own.digest:
        return "The settings changed while you were reading. Check them again."
    if context["takes_default"] and request.POST.get("typed", "").strip() != DEFAULT_SCHEDULER:
        return f"Type {DEFAULT_SCHEDULER} to confirm."
    return ""


@transaction.atomic
def _set_live(request: HttpRequest, following: Following, live: bool) -> None:
    Following.objects.filter(pk=following.pk).update(live=live)
    action = f"switched live mode {'on' if live else 'off'} for {listed(own_names(following))}"
    audit(request, following.cluster, action)


def _waiting_pods(following: Following, *, wait: bool = False) -> list[Pod] | None:
    """The most important first. None if the cluster has not been read or loaded yet, or if the
    part of it that may be read has none.
    """
    names = own_names(following)
    try:
        with open_cluster(following.cluster, wait=wait) as at:
            pods = [pod for pod in at.state.waiting.values() if pod.scheduler_name in names]
    except (MissingError, LoadingError):
        return None
    connection = connection_status(following.cluster)
    if not pods and connection and connection.status.health.partial:
        return None
    return sorted(pods, key=lambda pod: (-pod.priority, pod.key))


def _clear_lease_switch(following: Following) -> str:
    """Undoes `kscheduler live off`. Returns the error, if there is one."""
    if following.cluster.source != Cluster.Source.DEMO:
        try:
            with connect(following) as connection:
                config = live_config_of(following)
                lease.set_switch(connection, config.lease_namespace, config.lease_name, on=True)
        except (ClusterError, InputError) as error:
            return f"The Lease could not be written: {error}"
    return ""


def stop_command(following: Following) -> str:
    config = live_config_of(following)
    words = ["kscheduler", "live", "off", f"--scheduler-name={config.names[0]}"]
    words += [f"--lock-object-namespace={config.lease_namespace}"]
    words += [f"--lock-object-name={config.lease_name}"] * (config.lease_name != config.names[0])
    return shlex.join(words + ([f"--context={following.context}"] if following.context else []))
