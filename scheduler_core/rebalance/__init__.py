"""Rebalancing: the descheduler's choice of pods, and the scheduler's word on where each lands."""
