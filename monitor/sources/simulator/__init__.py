"""A seeded plant with scheduled sensor faults, for the demo, the tests and the benchmarks."""

from monitor.sources.faults import Fault
from monitor.sources.simulator.demo import DEMO_HEALTHY_ROWS, create_demo_plant
from monitor.sources.simulator.plant import START, Machine, Plant

__all__ = ["DEMO_HEALTHY_ROWS", "START", "Fault", "Machine", "Plant", "create_demo_plant"]
