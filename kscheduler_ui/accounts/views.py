import secrets
from typing import Any, cast

from axes.utils import reset
from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required, login_required
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView, PasswordChangeView
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse, reverse_lazy
from django.utils.decorators import method_decorator
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST

from kscheduler_ui.accounts.identities import is_external
from kscheduler_ui.accounts.links import consume_link, user_of_link
from kscheduler_ui.accounts.models import ApiToken
from kscheduler_ui.accounts.throttling import audit_lockout, login_lock, remember_browser
from kscheduler_ui.accounts.tokens import MAX_NAME_LENGTH, make_token, revoke
from kscheduler_ui.audit.log import audit, audit_as
from scheduler_core import InputError

_CAME_BY_LINK = "came_by_link"
_FORM_METHODS = ["get", "head", "post"]


class SignInView(LoginView):
    template_name = "accounts/sign_in.html"
    http_method_names = _FORM_METHODS

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        with login_lock(request.POST.get("username", "")):
            return super().post(request, *args, **kwargs)

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        return super().get_context_data(**context, single_sign_on=bool(settings.OIDC))

    def form_valid(self, form: Any) -> HttpResponse:
        response = super().form_valid(form)
        # An abandoned single sign-on leaves a short session expiry behind.
        self.request.session.set_expiry(None)
        audit(self.request, None, "signed in with a password")
        remember_browser(response, self.request.user.get_username())
        return response

    def form_invalid(self, form: Any) -> HttpResponse:
        audit_lockout(self.request, form.cleaned_data.get("username", ""))
        return super().form_invalid(form)


@login_not_required
@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def follow_link(request: HttpRequest, token: str) -> HttpResponse:
    """Only a POST uses it up: chat previews and mail scanners fetch every link that they see."""
    user, home = user_of_link(token), redirect("home")
    if user and request.method != "POST":
        return render(request, "accounts/link.html", {"name": user.username})
    if user and consume_link(token):
        login(request, user, settings.ACCOUNT_BACKEND)
        request.session.set_expiry(None)
        reset(username=user.username)
        audit_as(user.username, "signed in with a one-time link")
        request.session[_CAME_BY_LINK] = True
        remember_browser(home, user.username)
    elif not request.user.is_authenticated:
        return render(request, "accounts/spent_link.html", status=410)
    return home


@method_decorator(login_required, name="dispatch")
class PasswordView(PasswordChangeView):
    template_name = "accounts/password.html"
    http_method_names = _FORM_METHODS
    success_url = reverse_lazy("home")

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        # A password would let them in after the provider has stopped doing so.
        if is_external(request.user):
            return redirect("tokens")
        return super().dispatch(request, *args, **kwargs)

    def get_form_class(self) -> Any:
        # A link is how somebody who has forgotten the password gets in.
        knows_one = self.request.user.has_usable_password()  # type: ignore[union-attr]
        by_link = self.request.session.get(_CAME_BY_LINK)
        return PasswordChangeForm if knows_one and not by_link else SetPasswordForm

    def form_valid(self, form: Any) -> HttpResponse:
        self.request.session.pop(_CAME_BY_LINK, None)
        audit(self.request, None, "set their password")
        messages.success(self.request, "Your password is set.")
        return super().form_valid(form)


class TokenForm(forms.Form):
    name = forms.CharField(
        label="Name of a new token", max_length=MAX_NAME_LENGTH, help_text="What will use it."
    )
    nonce = forms.CharField(
        widget=forms.HiddenInput, required=False, max_length=100, initial=secrets.token_hex
    )


@login_required
@never_cache
@require_http_methods(["GET", "POST"])
def tokens(request: HttpRequest) -> HttpResponse:
    """A new token is in this response alone: a redirect would have to store it somewhere."""
    user, made = cast(User, request.user), ""
    form = TokenForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        try:
            name, nonce = form.cleaned_data["name"], form.cleaned_data["nonce"]
            made, form = make_token(user, name, user.username, nonce), TokenForm()
        except InputError as error:
            form.add_error("name", str(error))
    address = request.build_absolute_uri(reverse("api:list_clusters"))
    context = {
        "tokens": ApiToken.objects.filter(user=user).order_by("-pk"),
        "form": form,
        "made": made,
        "example": f'curl -H "Authorization: Bearer $TOKEN" {address}',
    }
    return render(request, "accounts/tokens.html", context, status=400 if form.errors else 200)


@login_required
@require_POST
def revoke_token(request: HttpRequest, pk: int) -> HttpResponse:
    if token := ApiToken.objects.filter(user=cast(User, request.user), pk=pk).first():
        revoke(token, request.user.get_username())
        messages.success(request, "The token no longer works.")
    return redirect("tokens")
