import pytest

from tests.support.dashboard.server import serving


@pytest.fixture(scope="package")
def demo(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("demo"), "--demo") as server:
        yield server.url
