import json

import pytest

from tests.support.manifests import listing


@pytest.fixture(autouse=True)
def no_cluster_of_the_developer(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)


@pytest.fixture
def dump(tmp_path):
    """Writes manifests to a file, and returns its path."""

    def write(*manifests, name="cluster.json"):
        path = tmp_path / name
        path.write_text(json.dumps(listing(*manifests)))
        return str(path)

    return write
