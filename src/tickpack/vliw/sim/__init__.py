"""The cycle-accurate simulator."""

from tickpack.vliw.sim.faults import Fault
from tickpack.vliw.sim.images import load_image, save_image
from tickpack.vliw.sim.simulation import MAX_CYCLES, Batch, Simulation, simulate, simulate_many

__all__ = ["MAX_CYCLES", "Batch", "Fault", "Simulation", "load_image", "save_image", "simulate", "simulate_many"]
