"""Scenarios, and "Simulate reschedule"."""
