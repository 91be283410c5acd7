"""One table of kubeconfigs, run through kubectl and through kscheduler."""

import base64
import json
import os
import select
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from string import Template

import pytest
import yaml

from scheduler_core.cluster.connection import ClusterError, Connection
from scheduler_core.model.errors import InputError
from tests.cluster.routes import Authority, oidc_provider, proxy_to
from tests.support.cluster.control_plane import binary, control_plane
from tests.support.cluster.rbac import USER, kubeconfig_for, new_token
from tests.support.dashboard.server import KSCHEDULER
from tests.support.waiting import eventually

AUTHORITY = Authority()
PLUGIN = f"""#!{sys.executable}
import json, os, pathlib, sys
asked = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
here = pathlib.Path(__file__).parent
(here / "asked").write_text(json.dumps(asked))
print("Open your browser", file=sys.stderr)
status = json.loads((here / os.environ.get("STATUS", "status")).read_text())
print(json.dumps(asked | {{"status": status}}))
"""
EXEC = {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "./plugin"}
OIDC = {"idp-issuer-url": "$issuer", "client-id": "kubectl", "refresh-token": "refresh-0"}
TRUSTED_OIDC = {"name": "oidc", "config": OIDC | {"idp-certificate-authority-data": "$ca"}}
ADMIN = {"token": "$admin"}
ALICE = {"client-certificate-data": "$certificate", "client-key-data": "$key"}
# A name that only the proxy is ever asked for.
BEHIND_PROXY = {"server": "https://api.test:6443", "tls-server-name": "kubernetes"}


def case(name, user=ADMIN, cluster=None, env=None, route=None):
    """`name` is who both programs must be, and `route` what the proxy must see of each."""
    return name, user, cluster or {}, env or {}, [route] if route else []


ACCEPTED = {
    "token": case("admin"),
    "token file": case("limited", {"tokenFile": "token"}),
    "token file before token": case("limited", ADMIN | {"tokenFile": "token"}),
    "certificate data": case("alice", ALICE),
    "certificate files": case("alice", {"client-certificate": "both", "client-key": "both"}),
    "certificate before token": case("alice", ALICE | ADMIN),
    "as": case("viewer", ADMIN | {"as": "viewer"}),
    "as, not in Latin-1": case("Łukasz 山", ADMIN | {"as": "Łukasz 山"}),
    "as, with everything": case(
        "viewer",
        ADMIN
        | {"as": "viewer", "as-uid": "7", "as-groups": ["a, b", "c"]}
        | {"as-user-extra": {"example.com/why": ["one", "two"]}},
    ),
    "exec": case("limited", {"exec": EXEC | {"args": None, "env": None}}),
    "exec, as": case(
        "viewer", {"as": "viewer", "exec": EXEC | {"env": [{"name": "STATUS", "value": "admin"}]}}
    ),
    "exec certificate": case(
        "alice", {"exec": EXEC | {"env": [{"name": "STATUS", "value": "pair"}]}}
    ),
    "token before exec": case("admin", ADMIN | {"exec": EXEC}),
    "certificate before exec": case("alice", ALICE | {"exec": EXEC}),
    "oidc": case(USER, {"auth-provider": TRUSTED_OIDC}),
    "unverified": case(
        "admin", cluster={"certificate-authority": None, "insecure-skip-tls-verify": True}
    ),
    "tls-server-name": case("admin", cluster={"tls-server-name": "kubernetes.default.svc"}),
    "no compression": case("admin", cluster={"disable-compression": True}),
    "http proxy": case(
        "admin", cluster={"proxy-url": "http://$proxy"}, route=("http", "127.0.0.1", "")
    ),
    "http proxy with a password": case(
        "alice",
        ALICE,
        BEHIND_PROXY | {"proxy-url": "http://me:p%40ss@$proxy"},
        route=("http", "api.test", "me:p@ss"),
    ),
    "http proxy with a password beyond ASCII": case(
        "admin",
        cluster={"proxy-url": "http://me:p%E2%82%ACss@$proxy"},
        route=("http", "127.0.0.1", "me:p\N{EURO SIGN}ss"),
    ),
    "socks5": case(
        "alice",
        ALICE,
        BEHIND_PROXY | {"proxy-url": "socks5://$proxy"},
        route=("socks5", "api.test", ""),
    ),
    "socks5 with a password": case(
        "admin",
        cluster={"proxy-url": "socks5://me:p%40ss@$proxy"},
        route=("socks5", "127.0.0.1", "me:p@ss"),
    ),
    "HTTPS_PROXY": case(
        "admin",
        cluster=BEHIND_PROXY,
        env={"HTTPS_PROXY": "me:pw@$proxy"},
        route=("http", "api.test", "me:pw"),
    ),
    "HTTPS_PROXY spares loopback": case("admin", env={"HTTPS_PROXY": "http://$proxy"}),
    "proxy-url before NO_PROXY": case(
        "admin",
        cluster={"proxy-url": "http://$proxy"},
        env={"NO_PROXY": "*"},
        route=("http", "127.0.0.1", ""),
    ),
    "empty and absent files": case(
        "admin", env={"KUBECONFIG": "$here/empty:$here/absent::$here/config"}
    ),
    "the first file's user": case("limited", env={"KUBECONFIG": "$here/other:$here/config"}),
    "not the last file's user": case("admin", env={"KUBECONFIG": "$here/config:$here/other"}),
}

REFUSED = {
    "need as": case("", ADMIN | {"as-groups": ["a"]}),
    "both a token and a password": case("", ADMIN | {"username": "a", "password": "b"}),
    "no client-key": case("", {"client-certificate-data": "$certificate"}),
    "client-key absent cannot be read": case(
        "", ALICE | {"client-key-data": None, "client-key": "absent"}
    ),
    "tokenFile absent cannot be read": case("", {"tokenFile": "absent"}),
    "exec plugin no-such-plugin is not installed. Ask IT": case(
        "", {"exec": EXEC | {"command": "no-such-plugin", "installHint": "Ask IT"}}
    ),
    "./plugin failed with exit code 1": case(
        "", {"exec": EXEC | {"env": [{"name": "STATUS", "value": "absent"}]}}
    ),
    "needs a terminal": case("", {"exec": EXEC | {"interactiveMode": "Always"}}),
    "auth-provider gcp": case("", {"auth-provider": {"name": "gcp"}}),
    "OIDC provider .* certificate verify failed": case(
        "", {"auth-provider": {"name": "oidc", "config": OIDC}}
    ),
    "insecure-skip-tls-verify and certificate-authority": case(
        "", cluster={"insecure-skip-tls-verify": True}
    ),
    "proxy-url must begin with": case("", cluster={"proxy-url": "ftp://$proxy"}),
    "Hostname mismatch|doesn't match": case("", cluster={"tls-server-name": "other.test"}),
    "certificate verify failed": case(
        "", cluster={"certificate-authority": None, "certificate-authority-data": "$ca"}
    ),
}


@pytest.fixture(scope="module")
def server(kube_binaries, tmp_path_factory):
    path = tmp_path_factory.mktemp("authority") / "ca.pem"
    path.write_text(AUTHORITY.pem)
    with control_plane(f"--client-ca-file={path}") as plane:
        kubeconfig_for(plane, "observe")
        yield plane


@pytest.fixture
def proxy(server):
    with proxy_to(server) as opened:
        yield opened


@pytest.fixture
def provider(server, tmp_path):
    with oidc_provider(AUTHORITY, tmp_path, lambda: new_token(server)) as opened:
        yield opened


@pytest.fixture
def configure(server, proxy, provider, tmp_path, monkeypatch):
    """Writes a kubeconfig with all that it may refer to, and points KUBECONFIG at it."""
    certificate, key = AUTHORITY.issue("alice")
    pems = {"certificate": certificate, "key": key, "ca": AUTHORITY.pem}
    values = {name: base64.b64encode(text.encode()).decode() for name, text in pems.items()}
    values |= server.tokens | {"proxy": proxy.address, "issuer": provider.url, "here": tmp_path}
    limited = {"token": server.tokens["limited"]}
    files = {
        "empty": "",
        "token": server.tokens["limited"] + "\n",
        "both": key + certificate,
        "plugin": PLUGIN,
        "status": json.dumps(limited),
        "admin": json.dumps({"token": server.tokens["admin"]}),
        "pair": json.dumps({"clientCertificateData": certificate, "clientKeyData": key}),
        "other": json.dumps({"users": [{"name": "admin", "user": limited}], "clusters": None}),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "plugin").chmod(0o700)
    for name in [name for name in os.environ if name.upper().endswith("_PROXY")]:
        monkeypatch.delenv(name)

    def write(user, cluster=(), env=()):
        config = json.loads(server.kubeconfig().read_text())
        config["users"][0]["user"] = user
        config["clusters"][0]["cluster"].update(cluster)
        (tmp_path / "config").write_text(Template(json.dumps(config)).substitute(values))
        usual = {"KUBECONFIG": "$here/config", "HOME": "$here", "XDG_CACHE_HOME": "$here/cache"}
        for name, value in (usual | dict(env)).items():
            monkeypatch.setenv(name, Template(value).substitute(values))

    return write


def kubectl_whoami(*flags):
    argv = [binary("kubectl"), "auth", "whoami", "-o", "json", *flags]
    run = subprocess.run(argv, capture_output=True, stdin=subprocess.DEVNULL, timeout=60)
    return identity(run.stdout) if run.returncode == 0 else None


def whoami(connection):
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    # A request without a body takes another way to the server than one with a body.
    connection.request("GET", "/version")
    return identity(connection.request("POST", path, body=b"{}"))


def identity(review):
    user = json.loads(review)["status"]["userInfo"]
    user.get("extra", {}).pop("authentication.kubernetes.io/credential-id", None)
    return user


@pytest.mark.parametrize("name", ACCEPTED)
def test_the_same_identity_by_the_same_route(configure, proxy, name):
    username, user, cluster, env, route = ACCEPTED[name]
    configure(user, cluster, env)
    with Connection() as connection:
        ours = whoami(connection)
    assert (ours["username"], sorted(set(proxy.seen))) == (username, route)
    proxy.seen.clear()
    assert (kubectl_whoami(), sorted(set(proxy.seen))) == (ours, route)


@pytest.mark.parametrize("message", REFUSED)
def test_what_kubectl_refuses_is_refused_by_name(configure, message):
    configure(*REFUSED[message][1:4])
    assert kubectl_whoami() is None
    with pytest.raises((InputError, ClusterError), match=message):
        whoami(Connection())


def test_a_flag_replaces_only_its_own_part_of_the_identity(configure):
    from scheduler_core.cluster.target import Impersonation, Target

    configure(ADMIN | {"as": "viewer", "as-groups": ["a"], "as-uid": "7"})
    for who in (Impersonation("bob"), Impersonation(groups=("b", "c"))):
        assert whoami(Connection(Target(impersonation=who))) == kubectl_whoami(*who.flags)


def test_a_plugin_is_told_what_kubectl_tells_it_and_its_prompts_show(configure, tmp_path, capfd):
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x"}}
    configure({"exec": EXEC | {"provideClusterInfo": True}}, {"extensions": [extension]})
    whoami(Connection())
    assert capfd.readouterr().err == "Open your browser\n"
    ours = json.loads((tmp_path / "asked").read_text())
    assert kubectl_whoami()
    assert ours == json.loads((tmp_path / "asked").read_text())


def test_a_plugins_certificate_is_renewed_before_it_expires(configure, tmp_path):
    def issue(name, seconds):
        certificate, key = AUTHORITY.issue(name)
        expiry = time.strftime("%FT%TZ", time.gmtime(time.time() + seconds))
        status = {"clientCertificateData": certificate, "clientKeyData": key}
        (tmp_path / "status").write_text(json.dumps(status | {"expirationTimestamp": expiry}))

    configure({"exec": EXEC})
    issue("first", 3)
    connection = Connection()
    assert whoami(connection)["username"] == "first"
    issue("second", 3600)
    time.sleep(3)
    assert whoami(connection)["username"] == "second"


def test_a_rotated_refresh_token_is_spent_once_and_kept(configure, provider, tmp_path):
    configure({"auth-provider": TRUSTED_OIDC})
    with ThreadPoolExecutor() as pool:
        assert {
            each["username"] for each in pool.map(lambda _: whoami(Connection()), range(4))
        } == {USER}
    assert len(provider.seen) == 1
    config = yaml.safe_load((tmp_path / "config").read_text())
    del config["users"][0]["user"]["auth-provider"]["config"]["id-token"]
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    assert kubectl_whoami()["username"] == USER
    assert len(provider.seen) == 2


def test_a_renewal_leaves_the_other_entries_as_kubectl_reads_them(configure, tmp_path):
    configure({"auth-provider": TRUSTED_OIDC})
    config = json.loads((tmp_path / "config").read_text())
    other = EXEC | {"args": ["012345678901", "y", "1e3", "DATE"]}
    config["users"].append({"name": "other", "user": {"exec": other}})
    written = "# YAML\n" + json.dumps(config).replace('"DATE"', "2024-01-01")
    (tmp_path / "config").write_text(written)
    assert whoami(Connection()) == kubectl_whoami()
    assert (tmp_path / "config").read_text() != written


@pytest.mark.parametrize("command", [["explain", "--pending"], ["serve", "--port=0"]])
def test_a_plugins_question_stays_on_the_terminal_and_is_answered(configure, tmp_path, command):
    configure({"exec": EXEC}, env={"TERM": "xterm", "KSCHEDULER_DATA_DIR": "$here/data"})
    asking = 'print("Code: ", end="", file=sys.stderr, flush=True); (here / input()).touch()'
    prompt = 'print("Open your browser", file=sys.stderr)'
    (tmp_path / "plugin").write_text(PLUGIN.replace(prompt, asking))
    ours, theirs = os.openpty()
    with subprocess.Popen(
        [KSCHEDULER, *command], stdin=theirs, stdout=theirs, stderr=theirs
    ) as run:
        try:
            shown = b""
            while b"Code: " not in shown and select.select([ours], [], [], 60)[0]:
                shown += os.read(ours, 4096)
            time.sleep(0.5)
            while select.select([ours], [], [], 0)[0]:
                shown += os.read(ours, 4096)
            assert b"\x1b[2K" not in shown.partition(b"Code: ")[2]
            os.write(ours, b"answered\n")
            eventually((tmp_path / "answered").exists, 20)
        finally:
            run.terminate()
            os.close(ours)
            os.close(theirs)


def test_a_key_is_never_on_disk_in_the_clear(configure, tmp_path, monkeypatch):
    configure(ALICE)
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    loaded = []

    def look(frame, event, function):
        if event == "c_call" and function.__name__ == "load_cert_chain":
            loaded.extend(path.read_text() for path in temporary.rglob("*") if path.is_file())

    sys.setprofile(look)
    try:
        assert whoami(Connection())["username"] == "alice"
    finally:
        sys.setprofile(None)
    assert "".join(loaded).count("PRIVATE KEY") == "".join(loaded).count("ENCRYPTED PRIVATE") == 2
    assert not list(temporary.iterdir())


def test_a_ca_without_key_identifiers_is_trusted_where_python_is_strict(configure, provider):
    """Python's default context and urllib3's are strict from Python 3.13 on."""
    trusted = {"certificate-authority": None, "certificate-authority-data": "$ca"}
    configure(ADMIN, trusted | {"server": "$issuer"})
    assert b"token_endpoint" in Connection().request("GET", "/")
