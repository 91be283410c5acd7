"""The exec credential plugin of a kubeconfig's user."""

import base64
import os
import shutil
import subprocess
import sys
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from scheduler_core.cluster.kubeconfig import ExecConfig, ResolvedContext
from scheduler_core.cluster.transport import ca_bundle_of

_GROUP = "client.authentication.k8s.io"
_VERSIONS = (f"{_GROUP}/v1", f"{_GROUP}/v1beta1")
# Time for a person to sign in with a browser.
_TIMEOUT_SECONDS = 300


class ExecStatus(Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _ExecCredential(Struct, rename="camel"):
    api_version: str
    status: ExecStatus


def find_program(resolved: ResolvedContext, plugin: ExecConfig) -> str:
    """Raises InputError."""
    if plugin.api_version not in _VERSIONS:
        raise resolved.bad_user(f"exec.apiVersion must be {' or '.join(_VERSIONS)}")
    command = plugin.command
    if "/" in command or os.sep in command:
        command = str(resolved.user_file.absolute().parent / command)
    if not (program := shutil.which(command)):
        problem = f"the exec plugin {plugin.command} is not installed. {plugin.install_hint}"
        raise resolved.bad_user(problem.strip())
    return program


def run_plugin(resolved: ResolvedContext, plugin: ExecConfig) -> ExecStatus:
    """The plugin shares our standard error, on which it prompts. Raises InputError."""
    name = f"the exec plugin {plugin.command}"
    interactive = plugin.interactive_mode != "Never" and bool(sys.stdin and sys.stdin.isatty())
    if plugin.interactive_mode == "Always" and not interactive:
        raise resolved.bad_user(f"{name} needs a terminal (interactiveMode: Always)")
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(resolved)
    request = {"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec}
    variables = os.environ | {each.name: each.value for each in plugin.env}
    try:
        printed = subprocess.run(
            [find_program(resolved, plugin), *plugin.args],
            env=variables | {"KUBERNETES_EXEC_INFO": msgspec.json.encode(request).decode()},
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            timeout=_TIMEOUT_SECONDS,
            check=True,
        ).stdout
        answer = msgspec.json.decode(printed, type=_ExecCredential)
    except subprocess.CalledProcessError as error:
        raise resolved.bad_user(f"{name} failed with exit code {error.returncode}") from None
    except subprocess.TimeoutExpired:
        raise resolved.bad_user(f"{name} gave no answer in {_TIMEOUT_SECONDS} s") from None
    except OSError as error:
        raise resolved.bad_user(f"{name} cannot be run: {error.strerror}") from None
    except msgspec.DecodeError:
        raise resolved.bad_user(f"{name} printed no ExecCredential") from None
    status = answer.status
    if answer.api_version != plugin.api_version:
        raise resolved.bad_user(f"{name} did not answer in {plugin.api_version}")
    if not (status.token or (status.client_certificate_data and status.client_key_data)):
        raise resolved.bad_user(f"{name} printed neither a token nor a certificate with its key")
    return status


def _cluster_info(resolved: ResolvedContext) -> dict[str, Any]:
    cluster = resolved.cluster
    extensions = {each.name: each.extension for each in cluster.extensions}
    info = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(ca_bundle_of(resolved)).decode(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    return {key: value for key, value in info.items() if value} | {
        "config": extensions.get(f"{_GROUP}/exec")
    }
