"""Fixtures for tests that need a real control plane. Another folder's conftest may import them."""

import os

import pytest

from tests.cluster.controlplane import MissingBinaryError, binary, control_plane


@pytest.fixture(scope="session")
def kube_binaries():
    """Skip without the binaries, except in CI, where a skip would hide that nothing was tested."""
    try:
        for name in ("etcd", "kube-apiserver", "kube-scheduler", "openssl"):
            binary(name)
    except MissingBinaryError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


@pytest.fixture
def api(kube_binaries):
    """An empty cluster for one test."""
    with control_plane() as plane:
        yield plane


@pytest.fixture(scope="module")
def module_api(kube_binaries):
    """One cluster for a whole module, since a start takes seconds."""
    with control_plane() as plane:
        yield plane
