"""The names of the detectors, as they appear in the config, in events and in metrics."""

from typing import Literal

ValidationDetectorName = Literal["invalid", "jump", "frozen", "limits"]
SensorDetectorName = Literal[
    "residual",
    "short_residual",
    "drift",
    "gain",
    "attenuation",
    "stiction",
    "noise",
    "coupling",
    "range",
    "step",
    "spike",
    "e_score",
    "grubbs",
]
DetectorName = Literal[SensorDetectorName, ValidationDetectorName, "peer"]
