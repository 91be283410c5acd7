"""API tokens. One acts as its user, with whatever role that user has at the time."""

import secrets
from contextlib import suppress
from datetime import timedelta

from django.contrib.auth.models import User
from django.db import IntegrityError, OperationalError, transaction
from django.db.models import Q
from django.utils import timezone

from kscheduler_ui.accounts.links import hash_of
from kscheduler_ui.accounts.models import ApiToken
from kscheduler_ui.audit.log import COMMAND_LINE, note
from scheduler_core import InputError

LONGEST_NAME = 100
# Only a sign-in tells that the provider still knows somebody.
LONGEST_ABSENCE = timedelta(days=30)

# So that a person, or a scanner for leaked secrets, can tell what it is.
_PREFIX = "ksched_"
# Reading the API should not mean a write each time.
_USE_NOTED_EVERY = timedelta(minutes=1)


def make_token(user: User, name: str, by: str = COMMAND_LINE) -> str:
    """The only time that it can be seen. Raises InputError."""
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
        raise InputError(f"A token's name needs 1 to {LONGEST_NAME} printable characters.")
    token = _PREFIX + secrets.token_hex(24)
    try:
        with transaction.atomic():
            ApiToken.objects.create(user=user, name=name, token_hash=hash_of(token))
            note(by, f"made the token {name} for {user.username}")
    except IntegrityError:
        raise InputError(f"{user.username} already has a token called {name}.") from None
    return token


@transaction.atomic
def revoke(token: ApiToken, by: str = COMMAND_LINE) -> None:
    note(by, f"revoked the token {token.name} of {token.user.username}")
    token.delete()


def holder_of(token: str) -> User | None:
    now = timezone.now()
    vouched = Q(user__identity=None) | Q(user__last_login__gt=now - LONGEST_ABSENCE)
    valid = ApiToken.objects.filter(vouched, token_hash=hash_of(token), user__is_active=True)
    found = valid.select_related("user").first()
    if found and (found.last_used is None or now - found.last_used > _USE_NOTED_EVERY):
        # With a full disk, the API can still be read.
        with suppress(OperationalError):
            ApiToken.objects.filter(pk=found.pk).update(last_used=now)
    return found.user if found else None
