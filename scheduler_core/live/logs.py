"""Structured logging, with one JSON object per line."""

import json
import logging
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from threading import Event

from scheduler_core.live.status import Status

logger = logging.getLogger(__name__)

_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_PERIOD_SECONDS = 0.5


class JsonFormatter(logging.Formatter):
    """What is passed as `extra` becomes fields, unless it is empty."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        for key, value in vars(record).items():
            if key not in _BUILT_IN and value not in (None, ""):
                entry.setdefault(key, value)
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        # ASCII output stops text from the cluster from injecting lines or terminal escapes.
        return json.dumps(entry, default=str)


def configure_logging(level: int = logging.INFO) -> None:
    """Send all logs to standard error: ours from `level` up, and libraries' warnings."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in ("scheduler_core", "kscheduler_ui"):
        logging.getLogger(package).setLevel(level)


def log_problems(status: Callable[[], Status], stopped: Event) -> None:
    """Until `stopped`, log each problem of a loop when it begins, and each return to health."""
    known: set[str] = set()
    connected = False
    while not stopped.wait(_PERIOD_SECONDS):
        now = status()
        problem = now.health.problem if now.health.failing else ""
        problems = {problem, *now.health.warnings, now.standing.problem} - {""}
        for each in sorted(problems - known):
            logger.warning("%s", each)
        if now.health.connected and not connected:
            logger.info("following the cluster")
        known, connected = problems, now.health.connected
