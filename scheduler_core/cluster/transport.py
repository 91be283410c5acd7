"""urllib3 connection pools with a kubeconfig's proxy and TLS settings."""

import base64
import ipaddress
import os
import secrets
import ssl
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import certifi
import urllib3
from urllib3.util import Url, parse_url

from scheduler_core.cluster.kubeconfig import ResolvedContext
from scheduler_core.model.errors import InputError

ErrorFactory = Callable[[str], InputError]

# One connection for each kind's watch, and one for each binding in flight.
_POOL_SIZE = 128
_PORTS = {"http": 80, "https": 443}


class KeyPair(NamedTuple):
    """A client certificate and its key, in PEM."""

    certificate: bytes
    key: bytes


def read_pem(field: str, path: str, data: str, beside: Path, make_error: ErrorFactory) -> bytes:
    """Reads the file that `field` names, or the base64 in `field`-data."""
    if path and data:
        raise make_error(f"{field} and {field}-data are both set")
    try:
        return (beside.parent / path).read_bytes() if path else base64.b64decode(data)
    except OSError as error:
        raise make_error(f"{field} {path} cannot be read: {error.strerror}") from None
    except ValueError:
        raise make_error(f"{field}-data is not base64") from None


def ca_bundle_of(resolved: ResolvedContext) -> bytes:
    cluster = resolved.cluster
    return read_pem(
        "certificate-authority",
        cluster.certificate_authority,
        cluster.certificate_authority_data,
        resolved.cluster_file,
        resolved.bad_cluster,
    )


def tls_context(ca_bundle: bytes, make_error: ErrorFactory) -> ssl.SSLContext:
    """A TLS context that trusts only this CA bundle or, if it is empty, the public CAs.

    Python's default context is strict since 3.13, and refuses the CAs of older clusters.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Go trusts every certificate that it is given, also one that is not a root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        if ca_bundle:
            context.load_verify_locations(cadata=ca_bundle.decode("ascii", "ignore"))
        else:
            context.load_default_certs()
            context.load_verify_locations(certifi.where())
    except (ssl.SSLError, ValueError):
        raise make_error("the certificate authority holds no PEM certificate") from None
    return context


def pool_for(resolved: ResolvedContext, pair: KeyPair | None) -> urllib3.PoolManager:
    """Raises InputError."""
    cluster, make_error = resolved.cluster, resolved.bad_cluster
    options: dict[str, Any] = {"maxsize": _POOL_SIZE}
    if resolved.server.startswith("https://"):
        ca_bundle = ca_bundle_of(resolved)
        context = options["ssl_context"] = tls_context(ca_bundle, make_error)
        if cluster.insecure_skip_tls_verify:
            if ca_bundle:
                raise make_error("insecure-skip-tls-verify and certificate-authority are both set")
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        if cluster.tls_server_name:
            options["server_hostname"] = cluster.tls_server_name
        if pair:
            _load_client_certificate(context, pair, resolved.bad_user)
    return pool_to(resolved.server, cluster.proxy_url, make_error, **options)


def pool_to(
    url: str, proxy_url: str, make_error: ErrorFactory, **options: Any
) -> urllib3.PoolManager:
    """Goes through `proxy_url` or, without one, through the proxy of the environment."""
    try:
        server = parse_url(url)
    except ValueError:
        server = Url()
    if server.scheme not in _PORTS or not server.host:
        raise make_error("the server is not an http or https URL")
    if not (address := proxy_url or proxy_from_environment(server)):
        return urllib3.PoolManager(**options)
    # The address is never quoted: it may hold a password.
    source = "proxy-url" if proxy_url else f"{server.scheme.upper()}_PROXY"
    try:
        proxy = parse_url(address if "://" in address else f"http://{address}")
    except ValueError:
        raise make_error(f"{source} is not a URL") from None
    user, _, password = map(unquote, (proxy.auth or "").partition(":"))
    if proxy.scheme in ("socks5", "socks5h"):
        from urllib3.contrib.socks import SOCKSProxyManager

        # As in Go, the proxy resolves the name. Often only the proxy can.
        remote = f"socks5h://{proxy.netloc}"
        return SOCKSProxyManager(remote, user or None, password or None, **options)
    if proxy.scheme not in _PORTS:
        raise make_error(f"{source} must begin with http://, https:// or socks5://")
    if proxy.scheme == "https":
        options["proxy_ssl_context"] = options.get("ssl_context")
    login = base64.b64encode(f"{user}:{password}".encode()).decode()
    headers = {"Proxy-Authorization": f"Basic {login}"} if proxy.auth else {}
    return urllib3.ProxyManager(
        f"{proxy.scheme}://{proxy.netloc}", proxy_headers=headers, **options
    )


def proxy_from_environment(server: Url) -> str:
    """Follows Go's rules, which differ from Python's on loopback, ports and leading dots."""
    host = (server.host or "").strip("[]")
    port = str(server.port or _PORTS[server.scheme or ""])
    exempt = ["127.0.0.0/8", "::1", *_variable("NO_PROXY").lower().split(",")]
    if host == "localhost" or any(_no_proxy_matches(rule.strip(), host, port) for rule in exempt):
        return ""
    return _variable(f"{server.scheme}_PROXY")


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name.lower(), "")


def _no_proxy_matches(rule: str, host: str, port: str) -> bool:
    if rule == "*":
        return True
    if rule.count(":") == 1 or "]:" in rule:
        rule, _, only_port = rule.rpartition(":")
        if only_port != port:
            return False
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        with suppress(ValueError):
            return address in ipaddress.ip_network(rule.strip("[]"), strict=False)
        return False
    rule = rule.removeprefix("*") if rule.startswith("*.") else rule
    return bool(rule) and (host == rule or host.endswith("." + rule.removeprefix(".")))


def _load_client_certificate(
    context: ssl.SSLContext, pair: KeyPair, make_error: ErrorFactory
) -> None:
    """OpenSSL reads a key only from a file. The file is encrypted, in case we are killed."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization

    password = secrets.token_hex().encode()
    try:
        encrypted = serialization.load_pem_private_key(pair.key, None).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(password),
        )
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise make_error("the client key is not an unencrypted PEM private key") from None
    # Some tools keep the key in the certificate's file too.
    end = b"-----END CERTIFICATE-----"
    begin = end.replace(b"END", b"BEGIN")
    chain = [begin + part.partition(end)[0] + end for part in pair.certificate.split(begin)[1:]]
    try:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "client.pem")
            path.write_bytes(b"\n".join([*chain, encrypted]))
            context.load_cert_chain(path, password=password)
    except ssl.SSLError:
        raise make_error("the client certificate is not PEM, or is not that of the key") from None
    except OSError as error:
        raise make_error(f"the client key needs a temporary folder: {error.strerror}") from None
