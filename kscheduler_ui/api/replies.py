"""Answers and errors as JSON."""

from http import HTTPStatus
from typing import Any

import msgspec
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from ninja.parser import Parser
from ninja.renderers import BaseRenderer
from ninja.types import DictStrAny

from kscheduler_ui.api.schemas import Problem
from kscheduler_ui.common.responses import Handler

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


def answers(schema: Any, status: int = 200, *errors: int) -> dict[int, Any]:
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
