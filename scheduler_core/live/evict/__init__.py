"""Carrying a plan out, one move at a time.

The `EvictionLink` comes from `cluster.link.eviction_link_to` or `LiveDemo.eviction_link`.
"""

from scheduler_core.live.evict.progress import Ledger, MemoryLedger, Pace, Progress, State, Summary
from scheduler_core.live.evict.run import apply_plan

__all__ = ["Ledger", "MemoryLedger", "Pace", "Progress", "State", "Summary", "apply_plan"]
