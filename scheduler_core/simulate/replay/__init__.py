"""Running a cluster's past again, under its own config and under another."""

from scheduler_core.simulate.replay.comparison import Replay, replay
from scheduler_core.simulate.replay.recording import Recording, from_dump

__all__ = ["Recording", "Replay", "from_dump", "replay"]
