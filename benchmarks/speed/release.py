"""The `kscheduler` command of a release and of the working tree, both started in the same way."""

import compileall
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

_ROOT = Path(__file__).parents[2]
_PACKAGES = "scheduler_core", "kscheduler_ui"


class Versions(NamedTuple):
    """Two commands, to which the arguments of `kscheduler` are added."""

    release: list[str]
    tree: list[str]


@contextmanager
def versions(revision: str, *, connecting: bool = False) -> Iterator[Versions]:
    """Both use this environment's libraries.

    A release that is `connecting` to a cluster needs some that have been dropped since.
    """
    archive = subprocess.run(["git", "archive", revision], cwd=_ROOT, capture_output=True)
    if archive.returncode:
        raise SystemExit(
            f"git cannot read {revision}: {archive.stderr.decode().strip()}\n"
            "A shallow clone needs `git fetch --unshallow`. --release names another revision."
        )
    with TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        if connecting:
            _install_dropped(Path(folder))
        yield Versions(_command(Path(folder)), _command(_ROOT))


def _install_dropped(root: Path) -> None:
    """They go beside the release's packages, where the working tree does not see them."""
    theirs, ours = _requirements(root), _requirements(_ROOT)
    if dropped := [line for name, line in theirs.items() if name not in ours]:
        pip = sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"
        subprocess.run([*pip, "--no-deps", "--target", root, *dropped], check=True)


def _requirements(root: Path) -> dict[str, str]:
    lines = (root / "requirements" / "run.txt").read_text().splitlines()
    return {line.partition("==")[0]: line for line in lines if line[:1].isalnum()}


def _command(root: Path) -> list[str]:
    # An installed program has its bytecode, whatever PYTHONDONTWRITEBYTECODE says.
    for package in _PACKAGES:
        compileall.compile_dir(root / package, quiet=1)
    start = "from kscheduler_ui.cli import main; main()"
    return [sys.executable, "-c", f"import sys; sys.path.insert(0, {str(root)!r}); {start}"]
