"""The child processes of `kscheduler serve`, and of the engine role."""

import logging
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread
from time import monotonic, time

from django.conf import settings
from django.db import Error, connection

logger = logging.getLogger(__name__)

Command = tuple[str, ...]
"""The arguments of a management command that stops when its standard input closes."""

_LIFE_VARIABLE = "_KSCHEDULER_LIFE_FILE"
_CHECK_SECONDS = 0.5
_RESTART_SECONDS = 5
_STOP_SECONDS = 30
_HUNG_SECONDS = 45


@contextmanager
def supervising(wanted: Callable[[], set[Command]]) -> Iterator[None]:
    """Keeps one process running for each command that is wanted, until the block ends."""
    done = Event()
    thread = Thread(target=_supervise, args=[wanted, done], name="supervisor")
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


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


def show_life() -> None:
    """For a child. Once it has called this, it is killed and started anew if it stops calling."""
    with suppress(OSError):
        Path(os.environ[_LIFE_VARIABLE]).touch()


def _life_file(command: Command) -> Path:
    return Path(settings.DATA_DIR, f"{command[0]}-{command[-1].lstrip('-')}.alive")


def _is_hung(command: Command) -> bool:
    with suppress(OSError):
        return time() - _life_file(command).stat().st_mtime > _HUNG_SECONDS
    return False


def _supervise(wanted: Callable[[], set[Command]], done: Event) -> None:
    children: dict[Command, subprocess.Popen[bytes]] = {}
    started: dict[Command, float] = {}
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
                _dismiss(children.pop(command))
            elif command not in commands:
                _dismiss(child)
            elif _is_hung(command):
                logger.error("%s hangs, and is started again", " ".join(command))
                child.kill()
        for command in commands - children.keys():
            if command not in started or monotonic() - started[command] > _RESTART_SECONDS:
                children[command], started[command] = _start(command), monotonic()
        done.wait(_CHECK_SECONDS)
    for child in children.values():
        _dismiss(child)
    for child in children.values():
        try:
            child.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            child.kill()


def _start(command: Command) -> subprocess.Popen[bytes]:
    # -P keeps the current folder, which may hold anything, off the child's import path.
    argv = [sys.executable, "-P", "-m", "kscheduler_ui", "manage", *command]
    life = _life_file(command)
    life.unlink(missing_ok=True)
    variables = os.environ | {_LIFE_VARIABLE: str(life)}
    return subprocess.Popen(argv, stdin=subprocess.PIPE, env=variables)


def _dismiss(child: subprocess.Popen[bytes]) -> None:
    if child.stdin:
        child.stdin.close()
