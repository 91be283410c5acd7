"""Accounts from OpenID Connect claims, their roles, and revoking an account's access."""

import re
from collections.abc import Mapping
from itertools import count
from typing import Any

from django.contrib.auth import SESSION_KEY
from django.contrib.auth.models import AnonymousUser, User
from django.contrib.sessions.models import Session
from django.core.exceptions import PermissionDenied
from django.db import transaction

from kscheduler_ui.accounts.models import ApiToken, Identity, SignInLink
from kscheduler_ui.accounts.provider import Provider
from kscheduler_ui.audit.log import audit_as
from kscheduler_ui.common.roles import ROLES, Role, role_of, set_role

EVERYONE = "*"
_OVERAGE = (
    "You are in so many groups that the identity provider did not list them, so your role is "
    "unknown. Your account and tokens are unchanged. Ask an admin to have it send only the groups "
    "assigned to this application, or app roles."
)


def is_external(user: User | AnonymousUser) -> bool:
    return hasattr(user, "identity")


def admit(provider: Provider, claims: Mapping[str, Any]) -> User:
    """The account of verified claims, with the role that they give. Raises PermissionDenied."""
    known = {"identity__issuer": provider.issuer, "identity__subject": claims["sub"]}
    groups = provider.groups_in(claims)
    role = _role(provider, groups or [])
    if groups is None and not role and _has_too_many_groups(provider, claims):
        action = "was refused single sign-on: the provider left out their many groups"
        audit_as(_name(claims), action)
        raise PermissionDenied(_OVERAGE)
    with transaction.atomic():
        user = User.objects.filter(**known).first()
        if user and not role:
            # A missing claim may mean no groups, or a provider that is set up wrongly.
            (suspend if groups is None else revoke_access)(user)
        elif role:
            user = user or _create(provider, claims)
            if not user.groups.exists() or role_of(user) != role:
                set_role(user, role)
                audit_as(user.username, f"became {role}, by their groups")
    if user and role and user.is_active:
        return user
    why = "the account is disabled" if role else "none of their groups gives a role"
    audit_as(user.username if user else _name(claims), f"was refused single sign-on: {why}")
    raise PermissionDenied(
        "Your account is disabled here."
        if role
        else "None of your groups may use kscheduler. Ask an admin which one to join."
    )


def _has_too_many_groups(provider: Provider, claims: Mapping[str, Any]) -> bool:
    """Entra ID then sends a pointer in place of the claim."""
    elsewhere = claims.get("_claim_names")
    return (isinstance(elsewhere, dict) and provider.groups_claim in elsewhere) or (
        provider.groups_claim == "groups" and bool(claims.get("hasgroups"))
    )


def _role(provider: Provider, groups: list[object]) -> Role:
    theirs = [EVERYONE, *groups]
    given = (role for role, groups in provider.groups.items() if any(g in theirs for g in groups))
    return max((ROLES[role] for role in given), default=Role.NONE)


def _create(provider: Provider, claims: Mapping[str, Any]) -> User:
    """The name is only a label. Anybody can claim one, so it never matches an existing account."""
    name = _name(claims)
    names = (f"{name}-{number}" if number > 1 else name for number in count(1))
    user = User.objects.create_user(
        next(each for each in names if not User.objects.filter(username__iexact=each).exists())
    )
    Identity.objects.create(user=user, issuer=provider.issuer, subject=claims["sub"])
    return user


def _name(claims: Mapping[str, Any]) -> str:
    claimed = claims.get("preferred_username") or claims.get("email") or claims["sub"]
    return User.normalize_username(re.sub(r"[^\w.@+-]", "-", str(claimed)))[:140]


def revoke_access(user: User) -> None:
    """Deletes the user's sessions, tokens and link. Enabling the account does not restore them."""
    ApiToken.objects.filter(user=user).delete()
    SignInLink.objects.filter(user=user).delete()
    _end_sessions(user)


def suspend(user: User) -> None:
    """Ends an OIDC user's sessions. Their tokens stop working until they next sign in."""
    User.objects.filter(pk=user.pk).update(last_login=None)
    _end_sessions(user)


def _end_sessions(user: User) -> None:
    for session in list(Session.objects.all()):
        if session.get_decoded().get(SESSION_KEY) == str(user.pk):
            session.delete()
