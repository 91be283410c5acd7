"""What-if simulations: a scenario's steps and the scheduler, run on a copy of a cluster."""

from scheduler_core.simulate.simulation import Simulation, simulate

__all__ = ["Simulation", "simulate"]
