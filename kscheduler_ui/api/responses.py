"""The API's JSON: parsing, rendering, errors and cursor pagination."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Any

import msgspec
from django.conf import settings
from django.db.models import QuerySet
from django.forms import Form
from django.http import HttpRequest, HttpResponse
from ninja import Field, Schema
from ninja.parser import Parser
from ninja.renderers import BaseRenderer
from ninja.types import DictStrAny

from kscheduler_ui.api.schemas import Problem
from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.common.http import Handler, M, first_or_404
from scheduler_core import InputError

PREFIX = "/api/v1/"
JSON = "application/json"

_WHY = {
    400: "The request is malformed, or its Host is not in KSCHEDULER_ALLOWED_HOSTS.",
    404: f"There is no such address. {settings.PATH_PREFIX}{PREFIX}docs lists them.",
    500: "kscheduler met an error of its own. The server's log has the details.",
}


class StrictParser(Parser):
    def parse_body(self, request: HttpRequest) -> DictStrAny:
        """Python's own would let NaN and lone surrogates in, which no database stores."""
        return msgspec.json.decode(request.body, type=DictStrAny)


class Renderer(BaseRenderer):
    media_type = JSON

    def render(self, request: HttpRequest, data: Any, *, response_status: int) -> bytes:
        return msgspec.json.encode(data)


def responses_of(schema: Any, status: int = 200, *errors: int) -> dict[int, Any]:
    """An operation's responses, for the OpenAPI document."""
    return {status: schema} | dict.fromkeys(sorted({400, 401, 404, *errors}), Problem)


def problem(status: int, detail: str) -> HttpResponse:
    body = msgspec.json.encode({"detail": detail.encode(errors="replace").decode()})
    headers = {"WWW-Authenticate": "Bearer"} if status == HTTPStatus.UNAUTHORIZED else {}
    return HttpResponse(body, JSON, status, headers=headers)


def errors_as_json(get_response: Handler) -> Handler:
    """Middleware, for the errors that come from outside any operation."""

    def handle(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        status, typed = response.status_code, response.get("Content-Type", "")
        if request.path_info.startswith(PREFIX) and status >= 400 and not typed.startswith(JSON):
            why = getattr(response, "trouble", _WHY.get(status, response.reason_phrase))
            response.content = problem(status, why).content
            response["Content-Type"], response["Content-Length"] = JSON, len(response.content)
        return response

    return handle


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


def require_valid(form: Form) -> None:
    """Raises InputError."""
    if not form.is_valid():
        said = (f"{name}: {error}" for name, errors in form.errors.items() for error in errors)
        raise InputError("; ".join(said))


def cluster_named(slug: str) -> Cluster:
    message = f"There is no cluster called {slug}. /api/v1/clusters lists them."
    return first_or_404(Cluster.objects.with_status().filter(slug=slug), message)
