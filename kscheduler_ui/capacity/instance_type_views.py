"""The page that shows a cluster's instance types, and on which an admin replaces them."""

from typing import NamedTuple

from django import forms
from django.contrib import messages
from django.core.files.uploadedfile import UploadedFile
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from kscheduler_ui.audit.log import audit
from kscheduler_ui.clusters import instance_types as store
from kscheduler_ui.clusters.models import Cluster, InstanceTypesFile
from kscheduler_ui.clusters.scope import Scope, cluster_view
from kscheduler_ui.common.http import MissingError, download_of, page_of
from kscheduler_ui.common.roles import Role, require_role
from scheduler_core import InputError
from scheduler_core.model.instance_types import ON_DEMAND, SPOT, InstanceType, InstanceTypes
from scheduler_core.model.node import ARCHITECTURE
from scheduler_core.model.quantity import CPU, MEMORY, PODS, is_gpu
from scheduler_core.model.requests import amounts_of
from scheduler_core.model.text import counted, money
from scheduler_core.snapshot.instance_types import (
    MAX_FILE_BYTES,
    instance_types_json,
    parse_instance_types,
)

AWS_COMMAND = "aws ec2 describe-instance-types --output json > instance-types.json"


class InstanceTypesForm(forms.Form):
    file = forms.FileField(
        help_text="JSON or YAML: a list of types with their amounts and prices, or what the AWS "
        "CLI prints."
    )

    def clean_file(self) -> tuple[InstanceTypes, str]:
        file: UploadedFile[bytes] = self.cleaned_data["file"]
        name = file.name or "the file"
        try:
            return parse_instance_types(file.read(MAX_FILE_BYTES + 1), name), name
        except InputError as error:
            raise forms.ValidationError(str(error)) from None

    @transaction.atomic
    def save(self, request: HttpRequest, cluster: Cluster) -> InstanceTypes:
        types: InstanceTypes = self.cleaned_data["file"][0]
        if action := store.save_instance_types(cluster, *self.cleaned_data["file"]):
            audit(request, cluster, action)
        return types


class Row(NamedTuple):
    name: str
    architecture: str
    cpu: int
    memory: int
    pods: int
    gpus: int
    zones: list[str]
    on_demand: str
    spot: str


def _row(each: InstanceType) -> Row:
    room = amounts_of(each.allocatable or each.capacity)
    return Row(
        each.name,
        each.labels.get(ARCHITECTURE, ""),
        room.get(CPU, 0),
        room.get(MEMORY, 0),
        room.get(PODS, 0),
        sum(amount for resource, amount in room.items() if is_gpu(resource)),
        sorted({offering.zone for offering in each.offerings} - {""}),
        _prices(each, ON_DEMAND),
        _prices(each, SPOT),
    )


def _prices(each: InstanceType, capacity_type: str) -> str:
    offered = [o for o in each.offerings if o.capacity_type == capacity_type]
    if prices := [o.price for o in offered if o.price is not None]:
        return " to ".join(dict.fromkeys(map(money, (min(prices), max(prices)))))
    return "no price" if offered or not each.offerings else "not offered"


@cluster_view("GET", "POST")
def instance_types(request: HttpRequest, scope: Scope) -> HttpResponse:
    cluster, form = scope.cluster, InstanceTypesForm()
    if request.method == "POST":
        require_role(request.user, Role.ADMIN)
        if (form := InstanceTypesForm(request.POST, request.FILES)).is_valid():
            count = counted(len(form.save(request, cluster).types), "instance type")
            messages.success(request, f"Answers about {cluster.name} now use {count}.")
            return redirect("instance-types", cluster.slug)
    kept = store.instance_types_of(cluster)
    types, wanted = kept.types if kept else (), request.GET.get("q", "").strip()
    page = page_of(request, [each for each in types if wanted.lower() in each.name.lower()])
    context = {
        "scope": scope,
        "form": form,
        "file": InstanceTypesFile.objects.defer("data").filter(cluster=cluster).first(),
        "count": len(types),
        "unpriced": sum(all(o.price is None for o in each.offerings) for each in types),
        "estimated": any(each.estimated for each in types),
        "page": page,
        "rows": list(map(_row, page)),
        "q": wanted,
        "command": AWS_COMMAND,
    }
    status = 400 if form.errors else 200
    return render(request, "capacity/instance_types.html", context, status=status)


def kept_types(cluster: Cluster) -> InstanceTypes:
    """Raises MissingError."""
    if (types := store.instance_types_of(cluster)) is None:
        raise MissingError(f"No instance types are kept for {cluster.name}.")
    return types


@cluster_view()
def download(request: HttpRequest, scope: Scope) -> HttpResponse:
    body = instance_types_json(kept_types(scope.cluster))
    return download_of(body, "application/json", f"{scope.cluster.slug}-instance-types.json")


@transaction.atomic
def remove_types(request: HttpRequest, cluster: Cluster) -> None:
    if action := store.remove_instance_types(cluster):
        audit(request, cluster, action)


@cluster_view("POST", role=Role.ADMIN)
def remove(request: HttpRequest, scope: Scope) -> HttpResponse:
    remove_types(request, scope.cluster)
    messages.success(request, "The instance types are removed.")
    return redirect("instance-types", scope.cluster.slug)
