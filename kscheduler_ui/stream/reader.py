"""One socket's place in a cluster's decisions."""

from typing import Any

from django.http import QueryDict
from django.template.loader import render_to_string

from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.live.presence import presence_of
from kscheduler_ui.stream import feed

Message = dict[str, Any]

_BATCH = 200


class Reader:
    """A script gets every decision as JSON. A page gets the newest as markup, or only `status`."""

    def __init__(self, cluster: Cluster, query: QueryDict) -> None:
        self._cluster = cluster
        self._query = query
        self._form = query.get("format", "json")
        after = feed.number_in(query, "after")
        self._last = cluster.last_decision if after is None else min(after, cluster.last_decision)

    def decisions(self) -> Message | None:
        """The next batch, if there is one."""
        if self._form == "status":
            return None
        cluster = self._cluster
        cluster.refresh_from_db(fields=["last_decision"])
        new = feed.matching(cluster, self._query)
        new = new.filter(number__gt=self._last, number__lte=cluster.last_decision)
        body: Message
        if self._form == "html":
            rows = list(new.order_by("-number")[: feed.PAGE_SIZE])
            self._last = cluster.last_decision
            context = {"rows": rows, "slug": cluster.slug}
            body = {"html": render_to_string("stream/rows.html", context)} if rows else {}
        else:
            rows = list(new.order_by("number")[:_BATCH])
            self._last = rows[-1].number if len(rows) == _BATCH else cluster.last_decision
            body = {"decisions": [feed.to_json(cluster, row) for row in rows]}
        return {"type": "decisions", "last": self._last, **body} if rows else None

    @property
    def behind(self) -> bool:
        return self._form != "status" and self._last < self._cluster.last_decision

    def status(self) -> Message:
        cluster = Cluster.objects.select_related("following", "engine").get(pk=self._cluster.pk)
        presence = presence_of(cluster)
        message = {
            "type": "status",
            "state": presence.state if presence else "paused",
            "phase": presence.status.phase if presence else None,
            "problem": presence.problem if presence else "",
            "asOf": presence.as_of.isoformat() if presence and presence.as_of else None,
            "revision": cluster.revision,
            "newest": cluster.last_decision,
        }
        if self._form != "json":
            message["changes"] = cluster.revision - cluster.samples
            message["html"] = render_to_string("live/presence.html", {"presence": presence})
        return message
