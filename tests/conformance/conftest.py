from tests.cluster.conftest import api, kube_binaries, module_api

__all__ = ["api", "kube_binaries", "module_api"]
