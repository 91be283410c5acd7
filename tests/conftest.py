import pytest

_SLOWEST = ("tests/deployed/", "tests/browser/", "tests/cluster/")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Those that start servers go first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: not item.nodeid.startswith(_SLOWEST))
