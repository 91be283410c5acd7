"""Fixes for a Pending pod: the smallest changes after which the engine schedules it."""

from scheduler_core.analysis.fixes.finder import find_fixes
from scheduler_core.analysis.fixes.result import Fix, FixReport

__all__ = ["Fix", "FixReport", "find_fixes"]
