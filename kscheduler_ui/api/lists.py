"""What the lists share: a cluster, a cursor and a limit."""

from collections.abc import Callable
from typing import Any, TypeVar

from django.db.models import Model, QuerySet
from ninja import Field, Schema

from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.common.errors import MissingError

M = TypeVar("M", bound=Model)


class Listing(Schema):
    cluster: str = Field("", description="Its slug. The default is all clusters.")
    cursor: str = Field("", pattern=r"^[0-9]{0,18}$", description="The last page's `next`.")
    limit: int = Field(50, ge=1, le=500)

    def page(self, rows: QuerySet[M], show: Callable[[M], Any]) -> dict[str, Any]:
        """The newest first. Rows that are added meanwhile shift no later page."""
        if self.cluster:
            rows = rows.filter(cluster=cluster_named(self.cluster))
        if self.cursor:
            rows = rows.filter(pk__lt=int(self.cursor))
        found = rows.prefetch_related("cluster").order_by("-pk")[: self.limit + 1]
        return self.cut(list(found), show, "pk")

    def cut(self, found: list[M], show: Callable[[M], Any], by: str) -> dict[str, Any]:
        """`found` begins at the cursor, and goes beyond the limit if there is more."""
        shown = found[: self.limit]
        following = str(getattr(shown[-1], by)) if len(found) > len(shown) else None
        return {"items": [show(row) for row in shown], "next": following}


def cluster_named(slug: str) -> Cluster:
    cluster = Cluster.objects.select_related("following", "engine").filter(slug=slug).first()
    if cluster is None:
        raise MissingError(f"There is no cluster called {slug}. /api/v1/clusters lists them.")
    return cluster
