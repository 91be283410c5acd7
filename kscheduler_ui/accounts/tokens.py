"""API tokens. One acts as its user, with whatever role that user has at the time."""

import secrets
from datetime import timedelta

from django.contrib.auth.models import User
from django.db import IntegrityError, transaction
from django.utils import timezone

from kscheduler_ui.accounts.links import hash_of
from kscheduler_ui.accounts.models import ApiToken
from scheduler_core import InputError

LONGEST_NAME = 100

# So that a person, or a scanner for leaked secrets, can tell what it is.
_PREFIX = "ksched_"
# Reading the API should not mean a write each time.
_USE_NOTED_EVERY = timedelta(minutes=1)


def make_token(user: User, name: str) -> str:
    """The only time that it can be seen. Raises InputError."""
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
        raise InputError(f"A token's name needs 1 to {LONGEST_NAME} printable characters.")
    token = _PREFIX + secrets.token_hex(24)
    try:
        with transaction.atomic():
            ApiToken.objects.create(user=user, name=name, token_hash=hash_of(token))
    except IntegrityError:
        raise InputError(f"{user.username} already has a token called {name}.") from None
    return token


def holder_of(token: str) -> User | None:
    valid = ApiToken.objects.filter(token_hash=hash_of(token), user__is_active=True)
    found, now = valid.select_related("user").first(), timezone.now()
    if found and (found.last_used is None or now - found.last_used > _USE_NOTED_EVERY):
        ApiToken.objects.filter(pk=found.pk).update(last_used=now)
    return found.user if found else None
