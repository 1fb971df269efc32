import subprocess
import sys

# In a process of its own, where no other test has loaded a kernel.
SCRIPT = """
import sys
from numba.core.dispatcher import Dispatcher
from monitor.config.root import build_config
from monitor.core.engine import Engine
from monitor.core.warm import warm_kernels
from monitor.model.actions import Pin
from monitor.sources.simulator import create_demo_plant

def get_loaded_kernels():
    return {
        (name, kernel.__name__, len(kernel.signatures))
        for name, module in list(sys.modules.items()) if name.startswith("monitor.")
        for kernel in vars(module).values() if isinstance(kernel, Dispatcher) and kernel.signatures
    }

own = {"e_score": {"perplexity": 2}, "process": {"detectors": ["dynamic", "relation"]}}
config = build_config({"assets": {"fan-1": own}})
warm_kernels(config)
warm = get_loaded_kernels()
engine, plant = Engine(config), create_demo_plant()
events = []
for rows in (3, 2000, 1, 4000, 50):
    for readings in plant.read_batch(rows):
        readings.value.flags.writeable = False
        events += engine.process_batch([readings]).events
        engine.get_snapshot(readings.asset)
engine.apply_action(Pin(asset="pump-1"))
assert warm and events
assert get_loaded_kernels() == warm, loaded() - warm
"""


def test_no_kernel_is_left_to_compile():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
