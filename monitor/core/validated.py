"""Assigns each scored cell its quality, from what was known at its row. It changes no state."""

from dataclasses import replace

import numpy as np

from monitor.core.sensor_state import SensorState
from monitor.core.views import compute_expected
from monitor.model.arrays import Flags, Floats
from monitor.model.snapshot import Role
from monitor.model.validated import Quality, ValidatedRows
from monitor.validation.records import SEED_COUNT
from monitor.windows.history import RowBlock

# The largest held-out error of an estimate, relative to the channel's variation.
MAX_ESTIMATE_ERROR = 0.5
MAX_STOPPED_SHARE = 0.1  # The highest level of a stopped machine, relative to a channel's maximum.


def create_validated_rows(state: SensorState, asset: str, rows: RowBlock) -> ValidatedRows:
    """`rows` end at `state.row`, and were all scored under the current models and faults."""
    scale, count, raw = state.bank.scales[0], len(state.channels), rows.values.copy()
    is_faulty, is_ambiguous = np.zeros((2, count), np.bool_)
    for fault in state.faults:
        if not fault.dismissal and (fault.source == "sensors" or fault.is_excluding):
            is_isolated = fault.diagnosis.channel is not None or fault.source == "validation"
            (is_faulty if is_isolated else is_ambiguous)[state.channels.index(fault.channel)] = True
    is_invalid, is_skipped = _find_masked_cells(state, raw)
    is_armed = np.any(
        [np.isfinite(scale.model.limits[:count, 0]) for scale in state.bank.scales], 0
    )
    is_checked = is_armed & state.feedback.is_instrument[:count] & ~is_ambiguous & ~is_skipped
    quality = np.where(is_checked, Quality.GOOD, Quality.UNCHECKED).astype(np.uint8)
    is_replaced, values = is_invalid | is_faulty, raw
    if is_replaced.any():
        is_usable = scale.model.profiles["unexplained"] < MAX_ESTIMATE_ERROR
        is_usable &= ~scale.find_dependents(state.feedback.is_faulty)
        estimates = np.where(is_usable[:count], compute_expected(state, len(rows)), np.nan)
        values = np.where(is_replaced, estimates, raw)
        quality[is_replaced] = Quality.ESTIMATED
        quality[np.isnan(values)] = Quality.BAD
    return ValidatedRows(asset, state.channels, rows.times.copy(), raw, values, quality)


def create_unscored_rows(state: SensorState, asset: str, rows: RowBlock) -> ValidatedRows:
    """Rows after `state.row` have no estimate, so those of a faulty channel are bad."""
    values = np.where(state.feedback.is_faulty[: len(state.channels)], np.nan, rows.values)
    unscored = ValidatedRows.from_unscored(asset, state.channels, rows.times.copy(), values)
    return replace(unscored, raw=rows.values.copy())


def _find_masked_cells(state: SensorState, raw: Floats) -> tuple[Flags, Flags]:
    """Return the cells that are missing or invalid, and those masked for another reason.

    Validation also masks a channel's first readings, a counter's resets, and a stopped machine.
    """
    row_count, count = raw.shape
    no_corrections = state.feedback.corrections[:0]
    store, records = state.bank.scales[0].store, state.validator.records
    stored = store.read(state.row - row_count - SEED_COUNT, state.row, no_corrections)
    is_valid = np.zeros((SEED_COUNT + row_count, count), np.bool_)
    is_valid[-len(stored.times) :] = np.isfinite(stored.values[:count].T)
    totals = is_valid.cumsum(0)
    is_masked = ~is_valid[SEED_COUNT:] & np.isfinite(raw)
    is_seed = (totals[SEED_COUNT:] == totals[:row_count]) & (
        state.bank.scales[0].model.block_counts[:count] == 0
    )
    is_zero = is_masked & (np.abs(raw) <= MAX_STOPPED_SHARE * np.abs(records["high"]))
    is_stopped = is_zero & (is_zero.sum(1, keepdims=True) > 1)
    is_skipped = is_masked & (is_seed | is_stopped | (records["role"] == Role.COUNTER))
    return ~is_valid[SEED_COUNT:] & ~is_skipped, is_skipped
