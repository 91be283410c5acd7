"""Finding Compose, Helm, nginx, PostgreSQL and Redis."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

_FOLDERS = [
    ROOT / ".tools" / "deployed" / "bin",
    *os.get_exec_path(),
    Path("/usr/sbin"),
    *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True),
    # Where Docker keeps Compose, which also runs by itself.
    Path.home() / ".docker" / "cli-plugins",
    Path("/usr/libexec/docker/cli-plugins"),
]
SEARCH_PATH = os.pathsep.join(map(str, _FOLDERS))


def program(name):
    """Skips without it, except in CI, where a skip would hide that nothing was tested."""
    found = shutil.which(name, path=SEARCH_PATH)
    if found is None:
        problem = f"{name} was not found: scripts/install-deployed-tools gets it."
        (pytest.fail if os.environ.get("CI") else pytest.skip)(problem)
    return found
