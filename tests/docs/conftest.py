from tests.cluster.conftest import kube_binaries, module_api

__all__ = ["kube_binaries", "module_api"]
