"""The part of a URL that says which cluster, and when: `prod` is its newest, `prod@7` is fixed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import register_converter
from django.urls.converters import PathConverter
from django.views.decorators.http import require_safe

from kscheduler_ui.clusters.cache import open_cluster
from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.clusters.presence import presence_of
from kscheduler_ui.common.errors import MissingError
from scheduler_core import InputError


class ScopeConverter:
    regex = r"[-_a-z0-9]{1,80}(?:@[0-9]{1,18})?"

    def to_python(self, value: str) -> str:
        return value

    def to_url(self, value: object) -> str:
        return str(value)


class NameConverter(PathConverter):
    """A hand-written object's name can hold anything, a line break included."""

    regex = r"[\s\S]+"


register_converter(NameConverter, "name")


@dataclass(frozen=True)
class Scope:
    cluster: Cluster
    revision: int | None

    @classmethod
    def parse(cls, text: str) -> "Scope":
        """Raises MissingError."""
        slug, _, revision = text.partition("@")
        cluster = Cluster.objects.select_related("following", "engine").filter(slug=slug).first()
        if cluster is None:
            raise MissingError(f"There is no cluster called {slug}.")
        return cls(cluster, int(revision) if revision else None)

    def __str__(self) -> str:
        return self.cluster.slug + ("" if self.revision is None else f"@{self.revision}")


Page = tuple[str, dict[str, Any]]
"""A template's name and its context."""


def cluster_page(build: Callable[..., Page]) -> Callable[..., HttpResponse]:
    """Makes a view of `build(request, scope, at, ...)`.

    The template is rendered while the state is held, since details read it only then.
    """

    @require_safe
    @wraps(build)
    def view(request: HttpRequest, scope: str, **arguments: Any) -> HttpResponse:
        parsed = Scope.parse(scope)
        if hasattr(parsed.cluster, "following") and not parsed.cluster.bytes_written:
            return render(request, "live/connecting.html", {"scope": parsed})
        try:
            with open_cluster(parsed.cluster, parsed.revision, wait=False) as at:
                template, context = build(request, parsed, at, **arguments)
                return render(request, template, frame(parsed, at) | context)
        except InputError as error:
            return render(request, "unreadable.html", {"problem": error}, status=409)

    return view


def frame(scope: Scope, at: ClusterAt) -> dict[str, Any]:
    snapshot = at.checkpoint.name if at.revision == at.checkpoint.revision else ""
    # In a quiet cluster the last change is long past, though the view is current.
    presence = presence_of(scope.cluster) if scope.revision is None else None
    behind = at.large and presence is not None and at.revision < scope.cluster.revision
    return {
        "scope": scope,
        "behind": behind and at.time,
        "fixed_scope": Scope(scope.cluster, at.revision),
        "now": (presence and presence.as_of) or at.time,
        "cluster_version": at.version,
        "snapshot_name": snapshot if scope.revision or scope.cluster.source == "dumps" else "",
    }
