from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from kscheduler_ui.accounts.management.commands.account import find_user
from kscheduler_ui.accounts.models import ApiToken
from kscheduler_ui.accounts.tokens import make_token
from kscheduler_ui.accounts.tokens import revoke as revoke_token
from scheduler_core import InputError


class Command(BaseCommand):
    help = "Print a new API token for an account, revoke one, or without a name list them."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("account")
        parser.add_argument("name", nargs="?", help="What the token is for.")
        parser.add_argument("--revoke", action="store_true", help="Revoke the token of that name.")

    def handle(self, *, account: str, name: str | None, revoke: bool, **_: Any) -> None:
        user = find_user(account, create=False)
        tokens = ApiToken.objects.filter(user=user).order_by("pk")
        if revoke:
            if name is None:
                raise CommandError("name the token to revoke")
            if (found := tokens.filter(name=name).first()) is None:
                raise CommandError(f"{account} has no token called {name!r}")
            revoke_token(found)
            self.stdout.write(f"The token {name} no longer works.")
        elif name is None:
            for token in tokens:
                used = f"last used {token.last_used:%F %R} UTC" if token.last_used else "never used"
                self.stdout.write(f"{token.name}\t{used}")
        else:
            try:
                self.stdout.write(make_token(user, name))
            except InputError as error:
                raise CommandError(str(error)) from None
