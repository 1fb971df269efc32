"""The physics of each kind of machine: a true value and a noise level for each sensor."""

from collections.abc import Callable

import numpy as np

from monitor.model.arrays import Floats
from monitor.sources.simulator.conditions import OperatingConditions

Signals = dict[str, tuple[Floats, float]]


def simulate_pump(state: OperatingConditions) -> Signals:
    """By the affinity laws, flow goes with speed, head with its square and power with its cube."""
    flow = 62 * state.speed * (1 + 0.16 * state.valve)
    head = 9.5 * state.speed**2 - 0.0006 * flow**2
    suction = 1.8 + 0.3 * state.supply - 0.00008 * flow**2
    power = 4 * state.speed + flow * head / 24
    return {
        "speed": (2950 * state.speed, 7),
        "flow": (flow, 0.3),
        "pressure": (suction + head, 0.04),
        "motor_current": (np.hypot(9 * np.tanh(6 * state.speed), 1.7 * power), 0.2),
        "power": (power, 0.12),
        "suction_pressure": (suction, 0.008),
        "tank_level": (58 + 27 * state.supply, 0.3),
        "valve_position": (60 + 25 * state.valve, 0.3),
        "bearing_temp": (27 + 34 * state.heat + 3 * state.ambient, 0.15),
        "winding_temp": (28 + 62 * state.heat + 3 * state.ambient, 0.25),
    }


def simulate_compressor(state: OperatingConditions) -> Signals:
    inlet = 20 + 4 * state.ambient
    ratio = 1 + 7.2 * state.speed**1.3 * (1 - 0.1 * state.valve)
    flow = 21 * state.speed * (1 + 0.18 * state.valve)
    work = ratio**0.286 - 1  # Adiabatic compression of air.
    power = 12 * state.speed + 7.5 * flow * work
    return {
        "speed": (3580 * state.speed, 9),
        "air_flow": (flow, 0.1),
        "discharge_pressure": (1.01 * ratio, 0.035),
        "motor_current": (np.hypot(40 * np.tanh(6 * state.speed), 1.65 * power), 1.0),
        "power": (power, 0.7),
        "discharge_temp": (inlet + 0.3 * (273 + inlet) * work, 0.35),
        "filter_drop": (0.09 * flow**2, 0.25),
        "oil_temp": (inlet + 9 + 52 * state.heat + 2 * state.supply, 0.2),
        "coolant_in_temp": (18 + 3 * state.supply, 0.05),
        "coolant_out_temp": (18 + 3 * state.supply + 13 * state.heat, 0.08),
    }


def simulate_fan(state: OperatingConditions) -> Signals:
    flow = 38 * state.speed * (1 + 0.22 * np.sin(1.2 * state.valve))
    pressure = 2600 * state.speed**2 - 0.55 * flow**2
    power = 3 * state.speed + flow * pressure / 780
    return {
        "speed": (1480 * state.speed, 4),
        "air_flow": (flow, 0.22),
        "duct_pressure": (pressure, 10),
        "motor_current": (np.hypot(28 * np.tanh(6 * state.speed), 1.7 * power), 0.7),
        "power": (power, 0.45),
        "damper_position": (55 + 30 * state.valve, 0.35),
        "filter_drop": (0.21 * flow**1.8, 1.2),
        "vibration": (0.3 + 3.1 * state.speed**2, 0.05),
        "bearing_temp": (26 + 29 * state.heat + 3 * state.ambient, 0.15),
        "winding_temp": (27 + 58 * state.heat + 3 * state.ambient, 0.25),
    }


def simulate_chiller(state: OperatingConditions) -> Signals:
    cooling = 420 * state.speed * (1 + 0.1 * state.valve)
    returning, tower = 12.5 + 1.5 * state.valve, 26 + 3 * state.supply
    supplied, condensing = returning - cooling / 75, tower + 11 * state.speed
    power = cooling * (condensing - supplied + 10) / 190
    return {
        "speed": (5400 * state.speed, 14),
        "power": (power, 0.5),
        "motor_current": (np.hypot(25 * np.tanh(6 * state.speed), 1.6 * power), 0.8),
        "chilled_out_temp": (supplied, 0.03),
        "chilled_in_temp": (returning, 0.02),
        "evaporator_pressure": (2.93 * np.exp(0.035 * (supplied - 4 * state.speed)), 0.007),
        "condenser_pressure": (7.7 * np.exp(0.028 * (condensing - 30)), 0.02),
        "tower_in_temp": (tower, 0.04),
        "tower_out_temp": (tower + (cooling + power) / 90, 0.05),
        "oil_temp": (condensing + 6 + 9 * state.heat, 0.12),
    }


MACHINES: dict[str, Callable[[OperatingConditions], Signals]] = {
    "pump": simulate_pump,
    "compressor": simulate_compressor,
    "fan": simulate_fan,
    "chiller": simulate_chiller,
}
SENSORS_PER_MACHINE = 10  # A wider machine repeats its sensors in sections.
