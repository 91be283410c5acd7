"""The accounts of those who sign in through the provider, and their roles."""

import re
from collections.abc import Mapping
from itertools import count
from typing import Any

from django.contrib.auth.models import AnonymousUser, User
from django.core.exceptions import PermissionDenied
from django.db import transaction

from kscheduler_ui.accounts.models import Identity
from kscheduler_ui.accounts.provider import Provider
from kscheduler_ui.accounts.roles import ROLES, Role, role_of, set_role
from kscheduler_ui.accounts.shutting_out import shut_out
from kscheduler_ui.audit.log import note

EVERYONE = "*"


def is_external(user: User | AnonymousUser) -> bool:
    return hasattr(user, "identity")


def admit(provider: Provider, claims: Mapping[str, Any]) -> User:
    """The account of verified claims, with the role that they give. Raises PermissionDenied."""
    known = {"identity__issuer": provider.issuer, "identity__subject": claims["sub"]}
    role = _role(provider, claims.get(provider.groups_claim))
    with transaction.atomic():
        user = User.objects.filter(**known).first()
        if user and not role:
            shut_out(user)
        elif role:
            user = user or _create(provider, claims)
            if not user.groups.exists() or role_of(user) != role:
                set_role(user, role)
                note(user.username, f"became {role}, by their groups")
    if user and role and user.is_active:
        return user
    why = "the account is disabled" if role else "none of their groups gives a role"
    note(user.username if user else _name(claims), f"was refused single sign-on: {why}")
    raise PermissionDenied(
        "Your account is disabled here."
        if role
        else "None of your groups may use kscheduler. Ask an admin which one to join."
    )


def _role(provider: Provider, claim: object) -> Role:
    theirs = [EVERYONE, *(claim if isinstance(claim, list) else [claim])]
    given = (role for role, groups in provider.groups.items() if any(g in theirs for g in groups))
    return max((ROLES[role] for role in given), default=Role.NONE)


def _create(provider: Provider, claims: Mapping[str, Any]) -> User:
    """A name is only a label. It never leads to an account that exists, as anybody can claim it."""
    name = _name(claims)
    names = (f"{name}-{number}" if number > 1 else name for number in count(1))
    user = User.objects.create_user(
        next(each for each in names if not User.objects.filter(username__iexact=each).exists())
    )
    Identity.objects.create(user=user, issuer=provider.issuer, subject=claims["sub"])
    return user


def _name(claims: Mapping[str, Any]) -> str:
    said = claims.get("preferred_username") or claims.get("email") or claims["sub"]
    return User.normalize_username(re.sub(r"[^\w.@+-]", "-", str(said)))[:140]
