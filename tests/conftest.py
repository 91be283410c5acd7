import os

import pytest

# For the hundreds of processes that the tests start: Go's collect garbage less often, and NumPy
# starts no threads, which it would never use.
os.environ.setdefault("GOGC", "400")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

pytest_plugins = ["tests.support.cluster.fixtures", "tests.support.dashboard.browser"]

# The longest go first, so that no worker is left alone with one at the end.
_FIRST = ("faults", "deployed", "browser", "cluster", "chart", "conformance", "releases", "ui")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests that take minutes")
    lag = "delay some connections to the API server by up to so many seconds, to bring out races"
    parser.addoption("--lag", type=float, default=0, metavar="SECONDS", help=lag)


def pytest_itemcollected(item):
    if "kube_binaries" in item.fixturenames:
        item.add_marker("cluster")
    # With --dist loadgroup, a module's servers start once, and so does the browser tests' demo.
    folder = item.path.parent.name
    shares_the_demo = folder == "browser" and "demo" in item.fixturenames
    group = "demo" if shares_the_demo else item.path.stem
    item.add_marker(pytest.mark.xdist_group(f"{folder}.{group}"))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]
    items.sort(key=_turn)


def _turn(item):
    folder = item.nodeid.split("/")[1]
    return _FIRST.index(folder) if folder in _FIRST else len(_FIRST)
