"""Carrying a plan out, one move at a time.

The `EvictionLink` comes from `cluster.link.eviction_link_to` or `LivingDemo.eviction_link`.
"""

from scheduler_core.live.applying.ledger import Ledger, MemoryLedger
from scheduler_core.live.applying.progress import Pace, Progress, State, Summary
from scheduler_core.live.applying.run import apply_plan

__all__ = ["Ledger", "MemoryLedger", "Pace", "Progress", "State", "Summary", "apply_plan"]
