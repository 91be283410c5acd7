"""Replay: runs a cluster's recorded past again, under its own scheduler config and another."""

from scheduler_core.analysis.replay.comparison import Replay, replay
from scheduler_core.analysis.replay.recording import Recording, from_dump

__all__ = ["Recording", "Replay", "from_dump", "replay"]
