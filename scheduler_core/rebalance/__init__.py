"""Rebalancing: descheduler strategies select pods, and the scheduler predicts where they go."""
