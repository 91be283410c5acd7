"""The NinjaAPI with its routers and error handlers, and the documentation page."""

from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.urls import path, reverse
from django.views.decorators.http import require_safe
from django.views.generic import RedirectView, TemplateView
from ninja import NinjaAPI
from ninja.errors import AuthenticationError, HttpError, ValidationError

from kscheduler_ui.api import clusters, decisions, instance_types, pools, runs, snapshots
from kscheduler_ui.api.auth import VIEWER
from kscheduler_ui.api.responses import Renderer, StrictParser, problem
from kscheduler_ui.common.http import MissingError
from scheduler_core import InputError


class _Api(NinjaAPI):
    def get_openapi_operation_id(self, operation: Any) -> str:
        """Generated clients name their methods by it, so it must not hold a module's path."""
        return str(operation.view_func.__name__)


api = _Api(
    title="kscheduler",
    version="1",
    urls_namespace="api",
    auth=VIEWER,
    parser=StrictParser(),
    renderer=Renderer(),
    # Ninja's own would need no login.
    openapi_url=None,
)
for module in (clusters, pools, decisions, snapshots, instance_types, runs):
    api.add_router("", module.router)


@api.get("/openapi.json", include_in_schema=False)
def openapi(request: HttpRequest) -> Any:
    return dict(api.get_openapi_schema())


def _error_response(request: HttpRequest, error: Any) -> HttpResponse:
    match error:
        case AuthenticationError():
            page = reverse("tokens")
            return problem(401, f"Send `Authorization: Bearer TOKEN`. {page} makes one.")
        case HttpError():
            cause = f": {error.__cause__}" if error.__cause__ else ""
            return problem(error.status_code, f"{error}{cause}")
        case ValidationError():
            return problem(400, "; ".join(map(_described, error.errors)))
        case PermissionDenied():
            return problem(403, str(error))
        case MissingError():
            return problem(404, str(error))
    return problem(400, str(error))


def _described(error: dict[str, Any]) -> str:
    place = [str(part) for part in error["loc"] if part not in ("body", "query", "path", "file")]
    return f"{'.'.join(place) or 'body'}: {error['msg']}"


for error_type in (HttpError, ValidationError, PermissionDenied, MissingError, InputError):
    api.add_exception_handler(error_type, _error_response)

urlpatterns = [
    path("", require_safe(RedirectView.as_view(pattern_name="api-docs")), name="api-home"),
    path("docs", TemplateView.as_view(template_name="api/docs.html"), name="api-docs"),
    path("", api.urls),
]
