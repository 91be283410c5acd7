from tests.browser.conftest import browser, page
from tests.cluster.conftest import api, kube_binaries, module_api

__all__ = ["api", "browser", "kube_binaries", "module_api", "page"]
