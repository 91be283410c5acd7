"""Running the command: in this process, as a child, and on a terminal."""

import json
import os
import pty
import re
import subprocess
import sys
import termios
from contextlib import suppress

from typer.testing import CliRunner

from scheduler_core.cli import app
from tests.support.build import node, pod
from tests.support.builders.explain import BIG_AND_SMALL, CPU, GATE, TAINT, filler, web
from tests.support.manifests import priority_class

COMMAND = [sys.executable, "-c", "from scheduler_core.cli import app; app()"]

HOSTILE = "[bold red]x[/]:smile:\x1b[2J\x9b\u202e"
SHOWN = r"[bold red]x[/]:smile:\x1b[2J\x9b\u202e"

# One pod for each outcome, and two that are placed.
CLUSTER = [
    *BIG_AND_SMALL,
    node("tainted", taints=TAINT),
    pod("running", on="small", meta={"namespace": "shop"}),
    filler("batch", "big"),
    web(),
    priority_class("high", 9),
    filler("urgent", None, "7", priorityClassName="high"),
    filler("huge", None, "64", meta={"namespace": "ml"}),
    pod("held", requests=CPU, schedulingGates=GATE),
]


def run(*argv, stdin=None):
    return CliRunner().invoke(app, argv, input=stdin, catch_exceptions=False)


def answer(result):
    """The text of an answer, without the last line, which names the version."""
    text, version = result.stdout.split("\n\nMirrors kube-scheduler ")
    assert version.startswith("1.")
    return text


def as_json(*argv):
    return json.loads(run(*argv, "-o", "json").stdout)


def spawn(*argv, env=None, command=COMMAND, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.Popen([*command, *argv], env=os.environ | (env or {}), **streams)


def on_terminal(*argv, columns=80, stream="stdout", command=COMMAND, watch=None):
    """What reaches a terminal that has one of the streams, and what the other stream got.

    `watch` is called with the process and all that has been shown, whenever there is more.
    """
    screen, line = pty.openpty()
    termios.tcsetwinsize(line, (24, columns))
    env = {"TERM": "xterm", "COLUMNS": str(columns)}
    with spawn(
        *argv, env=env, command=command, stdin=subprocess.DEVNULL, **{stream: line}
    ) as child:
        os.close(line)
        shown = b""
        # Linux reports the other end's closing as an error.
        with suppress(OSError):
            while chunk := os.read(screen, 65536):
                shown += chunk
                if watch:
                    watch(child, shown)
        os.close(screen)
        out, err = child.communicate()
    return shown.decode(), (out or err or b"").decode()


def unstyled(text):
    return re.sub(r"\x1b\[[\d;]*m", "", text)
