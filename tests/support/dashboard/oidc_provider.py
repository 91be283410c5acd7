"""An OpenID Connect provider on loopback: the code flow with PKCE, for one client."""

import base64
import hashlib
import html
import json
import secrets
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import RSAKey

CLIENT_ID, CLIENT_SECRET = "kscheduler", "only-for-tests"
_FORM = """<form method="post"><input type="hidden" name="claims" value="{1}">
<button name="sub" value="{0}">{0}</button></form>"""


class Provider(ThreadingHTTPServer):
    """It signs in whoever posts a `sub` and `claims`. Its page has a button for each of `users`.

    Set `audience` or `signing_key` to forge ID tokens.
    """

    def __init__(self, users):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.issuer, self.users = f"http://localhost:{self.server_port}", users
        self.audience = CLIENT_ID
        self.published_key = self.signing_key = RSAKey.generate_key(2048, {"kid": "only"})
        self.codes, self.access_tokens = {}, {}

    def metadata(self):
        paths = {
            "authorization_endpoint": "authorize",
            "token_endpoint": "token",
            "userinfo_endpoint": "userinfo",
            "jwks_uri": "keys",
        }
        return {"issuer": self.issuer} | {name: f"{self.issuer}/{p}" for name, p in paths.items()}

    def authorize(self, query, form):
        """Where the browser is sent once a user has been chosen, or none."""
        answer = {"error": "access_denied"}
        if "sub" in form and query["client_id"] == CLIENT_ID and "openid" in query["scope"].split():
            answer = {"code": secrets.token_hex()}
            self.codes[answer["code"]] = query | form
        return f"{query['redirect_uri']}?{urlencode(answer | {'state': query['state']})}"

    def redeem(self, form, authorization):
        """A code counts once, and only for the client and the request that it was made for."""
        asked = self.codes.pop(form["code"], None)
        digest = hashlib.sha256(form["code_verifier"].encode()).digest()
        login = base64.b64encode(f"{CLIENT_ID}:{CLIENT_SECRET}".encode()).decode()
        if not (
            asked
            and authorization == f"Basic {login}"
            and asked["redirect_uri"] == form["redirect_uri"]
            and asked["code_challenge"] == base64.urlsafe_b64encode(digest).decode().rstrip("=")
        ):
            return 400, {"error": "invalid_grant"}
        user, now = json.loads(asked["claims"]) | {"sub": asked["sub"]}, int(time.time())
        self.access_tokens[token := secrets.token_hex()] = user
        claims = {"iss": self.issuer, "aud": [self.audience], "nonce": asked["nonce"]}
        claims |= {"iat": now, "exp": now + 3600}
        id_token = jwt.encode({"alg": "RS256", "kid": "only"}, user | claims, self.signing_key)
        return 200, {"token_type": "Bearer", "access_token": token, "id_token": id_token}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        provider = self.server
        match urlsplit(self.path).path:
            case "/.well-known/openid-configuration":
                self._answer(200, provider.metadata())
            case "/keys":
                self._answer(200, {"keys": [provider.published_key.as_dict(private=False)]})
            case "/userinfo":
                self._answer(200, provider.access_tokens[self.headers["Authorization"].split()[1]])
            case "/authorize":
                page = "".join(
                    _FORM.format(subject, html.escape(json.dumps(claims)))
                    for subject, claims in provider.users.items()
                )
                self._send(200, {"Content-Type": "text/html"}, page)
            case _:
                self._answer(404, {})

    def do_POST(self):
        address = urlsplit(self.path)
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if address.path == "/token":
            self._answer(*self.server.redeem(form, self.headers["Authorization"]))
        else:
            query = dict(parse_qsl(address.query))
            self._send(302, {"Location": self.server.authorize(query, form)})

    def _answer(self, status, content):
        self._send(status, {"Content-Type": "application/json"}, json.dumps(content))

    def _send(self, status, headers, body=""):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@contextmanager
def provider_running(**users):
    with Provider(users) as provider:
        threading.Thread(target=provider.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield provider
        finally:
            provider.shutdown()
