"""Fixtures for tests that need a real control plane."""

import os
from contextlib import ExitStack

import pytest

from scheduler_core.cluster.connection import Connection
from scheduler_core.cluster.target import Target
from tests.support.cluster.control_plane import MissingBinaryError, binary, control_plane
from tests.support.cluster.rbac import kubeconfig_for, kubeconfig_with, new_token
from tests.support.cluster.relay import relay_to


@pytest.fixture(scope="session")
def kube_binaries():
    """Skip without the binaries, except in CI, where a skip would hide that nothing was tested."""
    try:
        for name in ("etcd", "kube-apiserver", "kube-scheduler", "openssl"):
            binary(name)
    except MissingBinaryError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


@pytest.fixture(scope="session")
def shared_control_plane(kube_binaries, pytestconfig):
    """One for each worker. Tests reach it through `api` or `module_api`, which reset it."""
    with control_plane() as plane, ExitStack() as lagging:
        if seconds := pytestconfig.getoption("--lag"):
            plane.url = lagging.enter_context(relay_to(plane, seconds)).url
            # Go's clients then have a connection for each watch, as ours have.
            lagging.enter_context(pytest.MonkeyPatch.context()).setenv("DISABLE_HTTP2", "true")
        yield plane


@pytest.fixture(scope="module")
def module_api(shared_control_plane):
    """An empty cluster for a module's fixtures to fill."""
    with shared_control_plane.scratch():
        yield shared_control_plane


@pytest.fixture
def api(module_api):
    """The module's cluster, which forgets what this test does to it."""
    with module_api.scratch():
        yield module_api


@pytest.fixture(scope="module")
def live_kubeconfig(module_api):
    """With exactly the rights that deploy/ grants to live mode."""
    return str(kubeconfig_for(module_api, "live"))


@pytest.fixture
def plane(api, live_kubeconfig):
    """`api`, with the ServiceAccount and RBAC of live mode."""
    return api


@pytest.fixture
def relay(plane):
    with relay_to(plane) as opened:
        yield opened


@pytest.fixture
def connection(plane, relay):
    """Through `relay`, with the rights of live mode."""
    with Connection(
        Target(str(kubeconfig_with(plane, {"token": new_token(plane)}, relay.url)))
    ) as opened:
        yield opened
