"""Scheduling on a copy of a cluster."""

from scheduler_core.simulate.backlog import Simulation, simulate

__all__ = ["Simulation", "simulate"]
