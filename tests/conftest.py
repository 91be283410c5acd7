import pytest

pytest_plugins = ["tests.support.cluster.fixtures", "tests.support.dashboard.browser"]

_SLOWEST = ("tests/faults/", "tests/deployed/", "tests/browser/", "tests/cluster/", "tests/chart/")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests that take minutes")


def pytest_itemcollected(item):
    if "kube_binaries" in item.fixturenames:
        item.add_marker("cluster")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Those that start servers go first, so that no worker is left alone with one at the end."""
    if not config.getoption("--full"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]
    items.sort(key=lambda item: not item.nodeid.startswith(_SLOWEST))
