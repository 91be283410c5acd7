"""API tokens. One acts as its user, with whatever role that user has at the time."""

import secrets
from contextlib import suppress
from datetime import timedelta

from django.contrib.auth.models import User
from django.db import IntegrityError, OperationalError, transaction
from django.db.models import Q
from django.utils import timezone
from django.utils.crypto import salted_hmac

from kscheduler_ui.accounts.links import hash_of
from kscheduler_ui.accounts.models import ApiToken
from kscheduler_ui.audit.log import COMMAND_LINE, audit_as
from scheduler_core import InputError

MAX_NAME_LENGTH = 100
# Only a sign-in tells that the provider still knows somebody.
MAX_SIGN_IN_AGE = timedelta(days=30)

# So that a person, or a scanner for leaked secrets, can tell what it is.
_PREFIX = "ksched_"
# Reading the API should not mean a write each time.
_LAST_USED_INTERVAL = timedelta(minutes=1)
_NONCE_LIFETIME = timedelta(minutes=1)
_MIN_NONCE_LENGTH = 64


def make_token(user: User, name: str, by: str = COMMAND_LINE, nonce: str = "") -> str:
    """Returns the token, which cannot be read again. Raises InputError.

    A browser drops the first response to a double click. So the same `nonce`, which is not stored,
    gives the same token for a minute.
    """
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
        raise InputError(f"A token's name needs 1 to {MAX_NAME_LENGTH} printable characters.")
    nonce = nonce if len(nonce) >= _MIN_NONCE_LENGTH else secrets.token_hex()
    try:
        with transaction.atomic():
            row = ApiToken.objects.create(user=user, name=name, token_hash=secrets.token_hex())
            row.token_hash = hash_of(_token(row, nonce))
            row.save()
            audit_as(by, f"made the token {name} for {user.username}")
    except IntegrityError:
        recent = ApiToken.objects.filter(created__gt=timezone.now() - _NONCE_LIFETIME)
        same = recent.filter(user=user, name=name).first()
        if not same or same.token_hash != hash_of(_token(same, nonce)):
            raise InputError(f"{user.username} already has a token called {name}.") from None
        row = same
    return _token(row, nonce)


def _token(row: ApiToken, nonce: str) -> str:
    """The time is in it so that sending the form again cannot bring a revoked token back."""
    made = f"{row.pk} {row.created.timestamp()} {nonce}"
    return _PREFIX + salted_hmac("API token", made, algorithm="sha256").hexdigest()[:48]


@transaction.atomic
def revoke(token: ApiToken, by: str = COMMAND_LINE) -> None:
    audit_as(by, f"revoked the token {token.name} of {token.user.username}")
    token.delete()


def user_of_token(token: str) -> User | None:
    now = timezone.now()
    vouched = Q(user__identity=None) | Q(user__last_login__gt=now - MAX_SIGN_IN_AGE)
    valid = ApiToken.objects.filter(vouched, token_hash=hash_of(token), user__is_active=True)
    found = valid.select_related("user").first()
    if found and (found.last_used is None or now - found.last_used > _LAST_USED_INTERVAL):
        # With a full disk, the API can still be read.
        with suppress(OperationalError):
            ApiToken.objects.filter(pk=found.pk).update(last_used=now)
    return found.user if found else None
