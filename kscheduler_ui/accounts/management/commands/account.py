from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.core.management import BaseCommand, CommandError, CommandParser
from django.db import DatabaseError

from kscheduler_ui.accounts.identities import is_external, revoke_access
from kscheduler_ui.accounts.links import issue_token, link_at
from kscheduler_ui.audit.log import COMMAND_LINE, audit_as
from kscheduler_ui.common.roles import ROLES, role_of, set_role
from kscheduler_ui.deployed.models import Installation


class Command(BaseCommand):
    help = "Create or change an account, and print a one-time sign-in link for it."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--role", choices=ROLES, help="A new account is a viewer without it.")
        switch = parser.add_mutually_exclusive_group()
        switch.add_argument("--disable", action="store_true", help="Lock the account out.")
        switch.add_argument("--enable", action="store_true", help="Let it in again.")
        parser.add_argument("--url", help="Where the dashboard is served, if not where it was.")

    def handle(
        self, *, name: str, role: str | None, disable: bool, enable: bool, url: str | None, **_: Any
    ) -> None:
        user = find_user(name, create=not (disable or enable))
        if role and is_external(user):
            raise CommandError(f"{name} signs in through the provider, whose groups give the role")
        if not (user.is_active or role or disable or enable):
            raise CommandError(f"{name} is disabled: add --enable to let them in again")
        if disable or enable:
            user.is_active = enable
            audit_as(COMMAND_LINE, f"{'enabled' if enable else 'disabled'} {name}")
        user.save()
        if role:
            set_role(user, ROLES[role])
        if disable:
            revoke_access(user)
            self.stdout.write(f"{name} can no longer sign in.")
        elif not user.is_active:
            audit_as(COMMAND_LINE, f"gave {name} the role {role}")
            self.stdout.write(f"{name} ({role}) is still disabled. --enable lets them in again.")
        elif is_external(user):
            self.stdout.write(f"{name} can sign in through the provider.")
        else:
            audit_as(COMMAND_LINE, f"made a one-time link for {name} ({role_of(user)})")
            link = link_at(url or Installation.get().url, issue_token(user))
            self.stdout.write(f"{name} ({role_of(user)}) can sign in once at {link}")


def find_user(name: str, create: bool) -> User:
    try:
        Installation.objects.exists()  # Fails now, not halfway, if a migration is missing.
        user = User.objects.filter(username=name).first()
    except DatabaseError as error:
        first = "role migrate` run" if settings.DEPLOYED else "serve` run on this data folder"
        raise CommandError(f"{error}. Has `kscheduler {first}?") from None
    if user:
        return user
    if not create:
        raise CommandError(f"there is no account {name!r}")
    user = User(username=name)
    user.set_unusable_password()
    try:
        user.full_clean()
    except ValidationError as error:
        raise CommandError(" ".join(error.messages)) from None
    return user
