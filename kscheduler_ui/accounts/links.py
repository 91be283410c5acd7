"""One-time sign-in links, which stand in for a default password."""

import hashlib
import secrets
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from kscheduler_ui.accounts.identities import is_external
from kscheduler_ui.accounts.models import SignInLink
from kscheduler_ui.common.roles import Role, set_role

LIFETIME = timedelta(hours=24)
FIRST_USER = "admin"


@transaction.atomic
def issue_token(user: User) -> str:
    """Any earlier link of the user's stops working."""
    token = secrets.token_urlsafe(32)
    SignInLink.objects.filter(user=user).delete()
    SignInLink.objects.create(
        user=user, token_hash=hash_of(token), expires=timezone.now() + LIFETIME
    )
    return token


def link_at(url: str, token: str) -> str:
    """`url` is where the dashboard is served, with or without its path prefix."""
    return url.rstrip("/").removesuffix(settings.PATH_PREFIX) + reverse("link", args=[token])


def user_of_link(token: str) -> User | None:
    valid = SignInLink.objects.filter(token_hash=hash_of(token), expires__gt=timezone.now())
    link = valid.select_related("user").filter(user__is_active=True).first()
    return link.user if link else None


def consume_link(token: str) -> bool:
    """Whether this call used the link up. Of two concurrent requests, only one does."""
    return bool(SignInLink.objects.filter(token_hash=hash_of(token)).delete()[0])


def first_start_token() -> str:
    """A link's token for the first admin while nobody can sign in as one, or else empty."""
    if settings.OIDC and settings.OIDC.groups["admin"]:
        return ""
    if any(user.has_usable_password() for user in User.objects.all()):
        return ""
    user = User.objects.filter(username=FIRST_USER).first()
    if user is None:
        user = User.objects.create_user(FIRST_USER)
        set_role(user, Role.ADMIN)
    return issue_token(user) if user.is_active and not is_external(user) else ""


def hash_of(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
