"""Applies a rebalancing plan by evicting one pod at a time.

The `EvictionLink` comes from `cluster.link.eviction_link_to` or the demo.
"""

from scheduler_core.live.evict.progress import MemoryProgressStore, Pace, Progress, Summary
from scheduler_core.live.evict.run import apply_plan

__all__ = ["MemoryProgressStore", "Pace", "Progress", "Summary", "apply_plan"]
