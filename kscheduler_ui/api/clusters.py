from typing import Any

from django.http import HttpRequest
from django.urls import reverse
from ninja import Router

from kscheduler_ui.api import schemas
from kscheduler_ui.api.replies import answers
from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.clusters.presence import presence_of

router = Router(tags=["clusters"], by_alias=True)


@router.get("/clusters", response=answers(schemas.Page[schemas.Cluster]))
def list_clusters(request: HttpRequest) -> Any:
    """All of them, on one page."""
    found = Cluster.objects.with_data().select_related("following", "engine").order_by("slug")
    return {"items": [_summary(cluster) for cluster in found], "next": None}


def _summary(cluster: Cluster) -> dict[str, Any]:
    presence = presence_of(cluster)
    return {
        "slug": cluster.slug,
        "name": cluster.name,
        "source": cluster.source,
        "state": presence and presence.state,
        "live": bool(presence and presence.live),
        "revision": cluster.revision,
        "newestDecision": cluster.last_decision,
        "url": reverse("overview", args=[cluster.slug]),
    }
