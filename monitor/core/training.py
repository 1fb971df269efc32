"""Builds a pipeline from stored rows, for a checkpoint whose models cannot be used."""

import msgspec
import numpy as np

from monitor.core.pipeline import Pipeline
from monitor.diagnosis.faults import Fault
from monitor.model.state import State
from monitor.validation.records import Presence
from monitor.windows.history import RowBlock

# Windows before an alert in which its fault may already have been present.
MAX_DETECTION_WINDOWS = 1
MIGRATED_PEAK_RATIO = 10.0  # Not marginal, so the fault's rows stay masked after its repair.


def train_pipeline(training: State, pipeline: Pipeline) -> Pipeline:
    """Train an empty `pipeline` on a migration's rows, leaving out those of its active faults."""
    sensors, history, lookback = (
        pipeline.sensors,
        RowBlock.from_state(training["history"]),
        pipeline.shape.lookback,
    )
    pipeline.set_channels(tuple(training["channels"]))
    if training["reference"]:
        reference = RowBlock.from_state(training["reference"])
        pipeline.push_rows(reference, None)
        pipeline.end_reference(reference.mask_cells(training["reference"]["trusted"]))
    stop, faults = pipeline.row_count + len(history), []
    for saved in training["faults"]:
        detected = stop - saved["age"]
        rows = {"onset": detected - MAX_DETECTION_WINDOWS * lookback, "detected": detected}
        faults.append(msgspec.convert(saved | rows, Fault))
    pipeline.push_rows(history, None)
    for fault in faults:
        channel = pipeline.channels.index(fault.channel)
        if fault.source == "silence":
            sensors.validator.records["presence"][channel] = Presence.SILENT
        else:
            fault.block_time, fault.window_rows = pipeline.period, lookback
            fault.reviewed_row = fault.diagnosed_row = fault.review_row = sensors.row
            fault.peak_ratio = MIGRATED_PEAK_RATIO
            for scale in sensors.bank.scales:
                scale.memory.reset_columns(np.array([channel]))
        sensors.faults.add(fault)
    sensors.raised_limits = training["raised_limits"]
    sensors.window_detectors.flagged_hops = training["flagged_hops"]
    sensors.refit_channels(np.arange(len(pipeline.channels)))
    pipeline.restore_process(training["process"], training["process_settings"])
    pipeline.time = int(history.times[-1]) if len(history) else 0
    return pipeline
