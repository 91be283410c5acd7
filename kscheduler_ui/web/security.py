"""A second line of defence for text that comes from a cluster."""

from django.http import HttpRequest, HttpResponse

from kscheduler_ui.web.health import Handler

_POLICY = (
    "default-src 'self'; object-src 'none'; frame-src 'none'; worker-src 'none'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)


def content_security_policy(get_response: Handler) -> Handler:
    def handle(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        response.headers.setdefault("Content-Security-Policy", _POLICY)
        return response

    return handle
