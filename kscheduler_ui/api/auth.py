"""Authentication by token or session. Roles are checked here, before the body is parsed."""

from django.conf import settings
from django.http import HttpRequest
from ninja.errors import HttpError
from ninja.security import APIKeyCookie, HttpBearer
from ninja.utils import check_csrf

from kscheduler_ui.accounts.tokens import user_of_token
from kscheduler_ui.common.roles import Role, require_role


class Token(HttpBearer):
    def __init__(self, role: Role) -> None:
        super().__init__()
        self._role = role

    def authenticate(self, request: HttpRequest, token: str) -> bool:
        if settings.DEMO:
            return False
        if (user := user_of_token(token.strip())) is None:
            raise HttpError(401, "This token is not known. It may have been revoked.")
        request.user = user
        require_role(user, self._role)
        return True


class Session(APIKeyCookie):
    param_name = settings.SESSION_COOKIE_NAME

    def __init__(self, role: Role) -> None:
        # Its own check would come first, and tell a stranger of CSRF instead of tokens.
        super().__init__(csrf=False)
        self._role = role

    def authenticate(self, request: HttpRequest, key: str | None) -> bool:
        if not (settings.DEMO or request.user.is_authenticated):
            return False
        # The demo has no tokens, so scripts need none. A browser always says where a write is from.
        script = settings.DEMO and "Origin" not in request.headers
        if not script and check_csrf(request):
            raise HttpError(403, "A write by session needs X-CSRFToken. A script can use a token.")
        require_role(request.user, self._role)
        return True


VIEWER = [Token(Role.VIEWER), Session(Role.VIEWER)]
OPERATOR = [Token(Role.OPERATOR), Session(Role.OPERATOR)]
ADMIN = [Token(Role.ADMIN), Session(Role.ADMIN)]
