"""Fixes for a Pending pod or a stalled rollout: the smallest changes that are proven to work."""

from scheduler_core.analysis.fixes.finder import find_fixes, find_workload_fixes
from scheduler_core.analysis.fixes.result import Fix, FixReport

__all__ = ["Fix", "FixReport", "find_fixes", "find_workload_fixes"]
