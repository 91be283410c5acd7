"""A small scheduler extender, called by kube-scheduler when recording and by us when comparing.

It serves `/<name>/<verb>`. Every answer is a function of that name, the pod's name and the node's
name, so both callers get the same one. A recorded config holds placeholders for its address.
"""

import base64
import contextlib
import functools
import json
import ssl
import subprocess
import tempfile
import threading
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.cluster.api import Object
from tests.support.cluster.control_plane import binary

HTTP, HTTPS, CA_DATA = "{extender-http}", "{extender-https}", "{extender-ca}"
BROKEN = "broken"  # answers every call with status 500
MOODY = "moody"  # fails for one pod in five
REFUSAL = "the extender will not bind to "


def _roll(sides: int, *names: str) -> int:
    return zlib.crc32("/".join(names).encode()) // 7 % sides


def _node_names(args: Object) -> list[str]:
    if args.get("Nodes"):
        return [node["metadata"]["name"] for node in args["Nodes"]["items"] or []]
    return args.get("NodeNames") or []


def _filter(name: str, pod: str, args: Object) -> Object:
    rolls = {node: _roll(16, name, pod, node) for node in _node_names(args)}
    kept = [node for node, roll in rolls.items() if roll > 3]
    # Roll 1 is in both maps, and a node with roll 3 is dropped without a reason.
    reply: Object = {
        "FailedNodes": {n: f"{name} finds it busy" for n, roll in rolls.items() if roll in (1, 2)},
        "FailedAndUnresolvableNodes": {
            n: f"{name} rules it out" for n, roll in rolls.items() if roll in (0, 1)
        },
    }
    if args.get("Nodes"):
        items = [node for node in args["Nodes"]["items"] if node["metadata"]["name"] in kept]
        return reply | {"Nodes": {"items": items}}
    return reply | {"NodeNames": kept}


def _prioritize(name: str, pod: str, args: Object) -> list[Object]:
    """Now and then a node gets no score at all."""
    rolls = {node: _roll(12, "score", name, pod, node) for node in _node_names(args)}
    return [{"Host": node, "Score": roll} for node, roll in rolls.items() if roll <= 10]


def _preempt(name: str, pod: str, args: Object) -> Object:
    """Refuse one candidate in four."""
    candidates = args.get("NodeNameToMetaVictims") or args.get("NodeNameToVictims") or {}
    kept = {
        node: {
            "Pods": [{"UID": p.get("UID") or p["metadata"]["uid"]} for p in victims["Pods"]],
            "NumPDBViolations": victims["NumPDBViolations"],
        }
        for node, victims in candidates.items()
        if _roll(4, "preempt", name, pod, node)
    }
    return {"NodeNameToMetaVictims": kept}


def answer(name: str, verb: str, args: Object) -> tuple[int, object]:
    """The HTTP status and the body for one call."""
    if name == BROKEN:
        return 500, {}
    if verb == "bind":
        return 200, {"Error": REFUSAL + args["Node"]}
    pod = args["Pod"]["metadata"]["name"]
    if name == MOODY and not _roll(5, verb, pod):
        return (200, {"Error": "not in the mood"}) if verb == "filter" else (503, {})
    verbs = {"filter": _filter, "prioritize": _prioritize, "preempt": _preempt}
    return 200, verbs[verb](name, pod, args)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        args = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        _, name, verb = self.path.split("/")
        status, reply = answer(name, verb, args)
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # a scheduler that is killed just hangs up
            super().handle()

    def log_message(self, *_: object) -> None:
        """Thousands of calls would bury the differences that a run prints."""


@dataclass
class Addresses:
    """What each placeholder stands for while the servers run."""

    values: dict[str, str] = field(default_factory=dict)

    def fill(self, config: Object | None) -> Object | None:
        text = json.dumps(config)
        for placeholder, value in self.values.items():
            text = text.replace(placeholder, value)
        return json.loads(text)

    def mask(self, text: str) -> str:
        for placeholder, value in self.values.items():
            text = text.replace(value, placeholder)
        return text


@contextlib.contextmanager
def _serve(context: ssl.SSLContext | None = None) -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{'https' if context else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@functools.cache
def _self_signed() -> tuple[ssl.SSLContext, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        key, certificate = Path(folder, "key"), Path(folder, "certificate")
        argv = [binary("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
        argv += ["-subj", "/CN=extender", "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run(
            [*argv, "-keyout", key, "-out", certificate], check=True, capture_output=True
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        return context, certificate.read_bytes()


@contextlib.contextmanager
def serving(config: Object | None) -> Iterator[Addresses]:
    """Run, on loopback, whichever servers the placeholders in `config` call for."""
    text, addresses = json.dumps(config), Addresses()
    with contextlib.ExitStack() as stack:
        if HTTP in text:
            addresses.values[HTTP] = stack.enter_context(_serve())
        if HTTPS in text:
            context, certificate = _self_signed()
            addresses.values[HTTPS] = stack.enter_context(_serve(context))
            addresses.values[CA_DATA] = base64.b64encode(certificate).decode()
        yield addresses
