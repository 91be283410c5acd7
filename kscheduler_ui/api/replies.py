"""Answers and errors as JSON."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Any

import msgspec
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from ninja.parser import Parser
from ninja.renderers import BaseRenderer
from ninja.types import DictStrAny

from kscheduler_ui.api.schemas import Problem

PREFIX = "/api/v1/"
JSON = "application/json"

_WHY = {
    400: "The request is malformed, or its Host is not in KSCHEDULER_ALLOWED_HOSTS.",
    404: f"There is no such address. {PREFIX}docs lists them.",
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


def errors_as_json(get_response: Callable[[HttpRequest], Any]) -> Callable[[HttpRequest], Any]:
    """Middleware, for the errors that come from outside any operation."""

    def handle(request: HttpRequest) -> HttpResponseBase:
        response: HttpResponseBase = get_response(request)
        status, typed = response.status_code, response.get("Content-Type", "")
        if not request.path_info.startswith(PREFIX) or status < 400 or typed.startswith(JSON):
            return response
        reply = problem(status, _WHY.get(status, f"{response.reason_phrase}."))
        if "Allow" in response:
            reply["Allow"] = response["Allow"]
        return reply

    return handle
