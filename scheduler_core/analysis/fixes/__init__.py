"""Proven fixes: the smallest changes that give a Pending pod a place."""

from scheduler_core.analysis.fixes.finding import find_fixes
from scheduler_core.analysis.fixes.result import Findings, Fix

__all__ = ["Findings", "Fix", "find_fixes"]
