"""The child processes of `kscheduler serve`, and of the engine role."""

import logging
import os
import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread
from time import monotonic

from django.conf import settings
from django.db import Error, connection

from kscheduler_ui.process import heartbeat

logger = logging.getLogger(__name__)

ChildCommand = tuple[str, ...]
"""The arguments of a management command that stops when its standard input closes."""

_HEARTBEAT_VARIABLE = "_KSCHEDULER_HEARTBEAT_FILE"
_CHECK_SECONDS = 0.5
_RESTART_SECONDS = 5
_STOP_SECONDS = 30


@contextmanager
def supervising(wanted: Callable[[], set[ChildCommand]]) -> Iterator[None]:
    """Keeps one process running for each command that is wanted, until the block ends."""
    done = Event()
    thread = Thread(target=_supervise, args=[wanted, done], name="supervisor")
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def add_until_eof(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--until-eof", action="store_true", help="Stop when standard input is closed."
    )


def at_end_of_input(stop: Callable[[], None]) -> None:
    """For a child. A parent that is killed cannot send a signal, but its end of the pipe closes."""

    pipe = os.dup(0)
    # An exec plugin that asks a question must be able to read the answer.
    if os.isatty(2):
        os.dup2(2, 0)

    def wait() -> None:
        while os.read(pipe, 1024):
            pass
        stop()

    Thread(target=wait, name="parent", daemon=True).start()


def send_heartbeat() -> None:
    """For a child. Once it has called this, it is killed and started anew if it stops calling."""
    heartbeat.touch(Path(os.environ[_HEARTBEAT_VARIABLE]))


def _heartbeat_file(command: ChildCommand) -> Path:
    return Path(settings.DATA_DIR, f"{command[0]}-{command[-1].lstrip('-')}.alive")


def _supervise(wanted: Callable[[], set[ChildCommand]], done: Event) -> None:
    children: dict[ChildCommand, subprocess.Popen[bytes]] = {}
    started: dict[ChildCommand, float] = {}
    while not done.is_set():
        try:
            commands = wanted()
        except Error:
            connection.close()
            commands = set(children)
        for command, child in list(children.items()):
            if child.poll() is not None:
                if child.returncode:
                    logger.error("%s ended with status %s", " ".join(command), child.returncode)
                _close_stdin(children.pop(command))
            elif command not in commands:
                _close_stdin(child)
            elif (heartbeat.age_seconds(_heartbeat_file(command)) or 0) > heartbeat.TIMEOUT_SECONDS:
                logger.error("%s hangs, and is started again", " ".join(command))
                child.kill()
        for command in commands - children.keys():
            if command not in started or monotonic() - started[command] > _RESTART_SECONDS:
                children[command], started[command] = _start(command), monotonic()
        done.wait(_CHECK_SECONDS)
    for child in children.values():
        _close_stdin(child)
    for child in children.values():
        try:
            child.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            child.kill()


def _start(command: ChildCommand) -> subprocess.Popen[bytes]:
    # -P keeps the current folder, which may hold anything, off the child's import path.
    argv = [sys.executable, "-P", "-m", "kscheduler_ui", "manage", *command]
    heartbeat_file = _heartbeat_file(command)
    heartbeat_file.unlink(missing_ok=True)
    variables = os.environ | {_HEARTBEAT_VARIABLE: str(heartbeat_file)}
    return subprocess.Popen(argv, stdin=subprocess.PIPE, env=variables)


def _close_stdin(child: subprocess.Popen[bytes]) -> None:
    if child.stdin:
        child.stdin.close()
