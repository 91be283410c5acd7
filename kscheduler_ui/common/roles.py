"""The three roles. Each is a Django group of the same name."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any

from django.conf import settings
from django.contrib.auth.decorators import user_passes_test
from django.contrib.auth.models import AnonymousUser, Group, User
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse

View = Callable[..., HttpResponse]


class Role(IntEnum):
    NONE = 0
    VIEWER = 1
    OPERATOR = 2
    ADMIN = 3

    def __str__(self) -> str:
        return self.name.lower()


ROLES = {str(role): role for role in Role if role}


def role_of(user: User | AnonymousUser | None) -> Role:
    if settings.DEMO:
        return Role.ADMIN
    if user is None or not user.is_authenticated:
        return Role.NONE
    if user.is_superuser:
        return Role.ADMIN
    names = user.groups.values_list("name", flat=True)
    return max((ROLES[name] for name in names if name in ROLES), default=Role.VIEWER)


def set_role(user: User, role: Role) -> None:
    user.groups.set([Group.objects.get_or_create(name=str(role))[0]])
    if user.is_superuser and role < Role.ADMIN:
        user.is_superuser = False
        user.save(update_fields=["is_superuser"])


def require_role(user: User | AnonymousUser, role: Role) -> None:
    if role_of(user) < role:
        raise PermissionDenied(f"This needs the {role} role. An admin can give it to you.")


def role_required(role: Role) -> Callable[[View], View]:
    def has_role(user: Any) -> bool:
        require_role(user, role)
        return True

    return user_passes_test(has_role)
