"""One socket's filters and format, and the messages that it gets."""

import json
from typing import Any, NamedTuple

from django.http import QueryDict
from django.template.loader import render_to_string

from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.clusters.status import connection_status
from kscheduler_ui.common.service_monitor import service_monitor
from kscheduler_ui.decisions import queries

Message = dict[str, Any]

_BATCH = 200


class Batch(NamedTuple):
    text: str
    """The message, or empty if no decision matched."""
    last: int
    more: bool = False
    crowded: bool = False
    """Whether it replaces most of a page's list."""


class Subscription:
    """A script gets every decision as JSON. A page gets the newest as markup, or only `status`."""

    def __init__(self, cluster: Cluster, query: QueryDict) -> None:
        self._cluster = cluster
        self._query = query
        self.format = query.get("format", "json")
        self.key = cluster.pk, self.format, repr(queries.filters_in(query))
        """Equal for subscriptions that get the same batches."""
        after = queries.number_in(query, "after")
        self.start = cluster.last_decision if after is None else min(after, cluster.last_decision)

    def batch_after(self, last: int) -> Batch:
        cluster = self._cluster
        cluster.refresh_from_db(fields=["last_decision"])
        if (newest := cluster.last_decision) <= last:
            return Batch("", newest)
        new = queries.matching(cluster, self._query).filter(number__gt=last, number__lte=newest)
        body: Message
        if self.format == "html":
            rows, last = list(new.order_by("-number")[: queries.PAGE_SIZE]), newest
            context = {"rows": rows, "slug": cluster.slug}
            body = {"html": render_to_string("stream/rows.html", context)}
        else:
            rows = list(new.order_by("number")[:_BATCH])
            last = rows[-1].number if len(rows) == _BATCH else newest
            body = {"decisions": [queries.to_json(cluster, row) for row in rows]}
        text = json.dumps({"type": "decisions", "last": last, **body}) if rows else ""
        return Batch(text, last, more=last < newest, crowded=len(rows) > queries.PAGE_SIZE // 2)

    def status(self) -> Message:
        cluster = Cluster.objects.with_status().get(pk=self._cluster.pk)
        connection = connection_status(cluster)
        message = {
            "type": "status",
            "state": connection.state if connection else "paused",
            "phase": connection.status.phase if connection else None,
            "problem": connection.problem if connection else "",
            "asOf": connection.as_of.isoformat() if connection and connection.as_of else None,
            "troubles": service_monitor.troubles,
            "revision": cluster.revision,
            "newest": cluster.last_decision,
        }
        if self.format != "json":
            message["changes"] = cluster.revision - cluster.samples
            message["html"] = render_to_string(
                "live/connection_status.html", {"connection": connection}
            )
            message["troublesHtml"] = render_to_string("parts/troubles.html", message)
        return message
