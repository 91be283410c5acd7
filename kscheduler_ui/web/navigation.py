"""What the frame around every page shows."""

from typing import Any

from django.conf import settings
from django.http import HttpRequest

from kscheduler_ui.accounts.roles import Role, role_of
from kscheduler_ui.clusters.models import Cluster
from scheduler_core.version import MIRRORED_KUBERNETES, __version__


def navigation(request: HttpRequest) -> dict[str, Any]:
    role = role_of(getattr(request, "user", None))
    clusters = list(Cluster.objects.with_data()) if role else []
    match = request.resolver_match
    return {
        "nav": {
            "role": role,
            "may_operate": role >= Role.OPERATOR,
            "may_administer": role >= Role.ADMIN,
            "clusters": sorted(clusters, key=lambda cluster: cluster.name),
            "newest": clusters[0] if clusters else None,
            "scope": (match and match.kwargs.get("scope")) or (clusters and clusters[0].slug),
            "demo": settings.DEMO,
            "version": __version__,
            "mirrored": MIRRORED_KUBERNETES,
        }
    }
