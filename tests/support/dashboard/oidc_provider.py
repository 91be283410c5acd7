"""An OpenID Connect provider on loopback."""

from contextlib import contextmanager

import pytest
from authlib.oauth2.rfc6749 import OAuth2Request
from joserfc.jwk import import_key
from oidc_provider_mock import _app, run_server_in_thread


@contextmanager
def provider_running(**options):
    """Yields its issuer."""
    with pytest.MonkeyPatch.context() as patch, run_server_in_thread(**options) as server:
        patch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")  # It has no TLS.
        if "get_jwt_config" in vars(_app.OpenIDCode):
            _adapt(patch)
        yield f"http://localhost:{server.server_port}"


def _adapt(patch):
    """Its last release for Python 3.11 was written for an older server half of Authlib."""
    for name in ("data", "redirect_uri"):
        moved = property(lambda request, name=name: getattr(request.payload, name))
        patch.setattr(OAuth2Request, name, moved, raising=False)
    for name, answer in {
        "resolve_client_private_key": lambda config, client: import_key(config["key"]),
        "get_client_algorithm": lambda config, client: config["alg"],
        "get_client_claims": lambda config, client: {"iss": config["iss"], "aud": [client.id]},
    }.items():

        def method(self, client, answer=answer):
            return answer(self.get_jwt_config(None), client)

        patch.setattr(_app.OpenIDCode, name, method)
