"""What the frame around every page shows."""

from typing import Any

from django.conf import settings
from django.http import HttpRequest

from kscheduler_ui.accounts.identities import is_external
from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.clusters.presence import presence_of
from kscheduler_ui.common.roles import Role, role_of
from kscheduler_ui.common.service_monitor import service_monitor
from scheduler_core.versions import MIRRORED_KUBERNETES, __version__


def navigation(request: HttpRequest) -> dict[str, Any]:
    role = role_of(getattr(request, "user", None))
    clusters = (
        list(Cluster.objects.with_data().select_related("following", "engine")) if role else []
    )
    scope = request.resolver_match.kwargs.get("scope", "") if request.resolver_match else ""
    slug, fixed, _ = scope.partition("@")
    cluster = next((c for c in clusters if c.slug == slug), clusters[0] if clusters else None)
    return {
        "nav": {
            "role": role,
            "may_operate": role >= Role.OPERATOR,
            "may_administer": role >= Role.ADMIN,
            "clusters": sorted(clusters, key=lambda cluster: cluster.name),
            "cluster": cluster,
            "scope": cluster and (scope if cluster.slug == slug else cluster.slug),
            "fixed": bool(fixed),
            "presence": cluster and presence_of(cluster),
            "external": bool(role) and is_external(request.user),
            "troubles": service_monitor.troubles if role else (),
            "demo": settings.DEMO,
            "version": __version__,
            "mirrored": MIRRORED_KUBERNETES,
        }
    }
