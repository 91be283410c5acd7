"""Rebalancing: plans, their schedule, and applying them."""
