"""`kubectl kscheduler`. kubectl finds both programs on PATH by their names."""

import os
import shlex
import subprocess
import sys

_NO_FILE_NAMES, _FILE_NAMES = ":4", ":0"


def main() -> None:
    from kscheduler_ui import cli

    if any(word.endswith("-completion") and word.startswith("--") for word in sys.argv[1:2]):
        cli.main(prog_name="kscheduler")
    else:
        cli.main(prog_name="kubectl kscheduler")


def complete() -> None:
    """kubectl gives the words so far, and takes a candidate a line and then what else to offer."""
    words = sys.argv[1:] or [""]
    asked = {
        "_KSCHEDULER_COMPLETE": "complete_bash",
        "COMP_WORDS": shlex.join(["kscheduler", *words]),
        "COMP_CWORD": str(len(words)),
    }
    program = "from kscheduler_ui.cli import app; app(prog_name='kscheduler')"
    command = [sys.executable, "-P", "-c", program]
    done = subprocess.run(command, env=os.environ | asked, capture_output=True, text=True)
    candidates = [line for line in done.stdout.splitlines() if line]
    print(*candidates, _NO_FILE_NAMES if candidates else _FILE_NAMES, sep="\n")
