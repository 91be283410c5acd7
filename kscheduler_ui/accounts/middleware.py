from typing import Any

from django.conf import settings
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.http import HttpRequest, HttpResponseBase
from django.urls import reverse
from django_htmx.http import HttpResponseClientRedirect


class SignInRequired(LoginRequiredMiddleware):
    """Every view needs a login unless it says otherwise, or this is the demo."""

    def process_view(self, request: HttpRequest, *view: Any) -> HttpResponseBase | None:
        # The API also takes tokens, and does its own refusing.
        if settings.DEMO or (request.resolver_match and request.resolver_match.namespace == "api"):
            return None
        refusal = super().process_view(request, *view)
        if refusal and getattr(request, "htmx", None):
            # Otherwise the sign-in page would be swapped into a corner of the old one.
            return HttpResponseClientRedirect(reverse("sign-in"))
        return refusal
