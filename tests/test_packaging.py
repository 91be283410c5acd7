"""What somebody gets who installs the wheel, or the pinned requirements."""

import tomllib
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())

# Files of the checkout, and the folder that they go under in the wheel.
SHIPPED = {
    "templates": ("templates/**/*.html", "kscheduler_ui/"),
    "static files": ("static/**/[!.]*.*", "kscheduler_ui/"),
    "migrations": ("kscheduler_ui/**/migrations/0*.py", ""),
    "the core": ("scheduler_core/**/*.py", ""),
    "the dashboard": ("kscheduler_ui/**/*.py", ""),
    "the core's py.typed": ("scheduler_core/py.typed", ""),
    "the dashboard's py.typed": ("kscheduler_ui/py.typed", ""),
}
DECLARED = {
    "run": PYPROJECT["project"]["dependencies"],
    "dev": PYPROJECT["dependency-groups"]["dev"],
}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    [path] = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    with zipfile.ZipFile(path) as archive:
        yield archive


def pins(name):
    lines = (ROOT / "requirements" / f"{name}.txt").read_text().splitlines()
    return {Requirement(line) for line in lines}


@pytest.mark.parametrize(("pattern", "folder"), SHIPPED.values(), ids=SHIPPED)
def test_the_wheel_holds(wheel, pattern, folder):
    expected = {
        folder + path.relative_to(ROOT).as_posix() for path in ROOT.glob(pattern) if path.is_file()
    }
    assert expected
    assert expected - set(wheel.namelist()) == set()


def test_the_wheel_holds_the_licence(wheel):
    [name] = [name for name in wheel.namelist() if name.endswith(".dist-info/licenses/LICENSE")]
    assert wheel.read(name) == (ROOT / "LICENSE").read_bytes()


def test_the_wheel_installs_only_our_two_packages(wheel):
    tops = {name.partition("/")[0] for name in wheel.namelist() if ".dist-info/" not in name}
    assert tops == {"scheduler_core", "kscheduler_ui"}


@pytest.mark.parametrize("name", DECLARED)
def test_the_pins_satisfy_pyproject(name):
    pinned = pins(name)
    for wanted in map(Requirement, DECLARED[name]):
        versions = [
            str(pin.specifier).removeprefix("==")
            for pin in pinned
            if canonicalize_name(pin.name) == canonicalize_name(wanted.name)
        ]
        assert versions, f"{wanted} is not in {name}.txt: run scripts/lock"
        assert all(v in wanted.specifier for v in versions), f"{wanted}: run scripts/lock"


def test_the_tests_run_on_the_versions_that_users_get():
    assert pins("run") - pins("dev") == set()
