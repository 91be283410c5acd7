from typing import Any

from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required, login_required
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.contrib.auth.views import PasswordChangeView
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse_lazy
from django.utils.decorators import method_decorator
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from kscheduler_ui.accounts.links import redeem

_CAME_BY_LINK = "came_by_link"


@login_not_required
@never_cache
@require_GET
def follow_link(request: HttpRequest, token: str) -> HttpResponse:
    if user := redeem(token):
        login(request, user)
        request.session[_CAME_BY_LINK] = True
    elif not request.user.is_authenticated:
        return render(request, "accounts/spent_link.html", status=410)
    return redirect("home")


@method_decorator(login_required, name="dispatch")
class PasswordView(PasswordChangeView):
    template_name = "accounts/password.html"
    success_url = reverse_lazy("home")

    def get_form_class(self) -> Any:
        # A link is how somebody who has forgotten the password gets in.
        knows_one = self.request.user.has_usable_password()  # type: ignore[union-attr]
        by_link = self.request.session.get(_CAME_BY_LINK)
        return PasswordChangeForm if knows_one and not by_link else SetPasswordForm

    def form_valid(self, form: Any) -> HttpResponse:
        self.request.session.pop(_CAME_BY_LINK, None)
        messages.success(self.request, "Your password is set.")
        return super().form_valid(form)
