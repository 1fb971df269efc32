"""SenML in JSON (RFC 8428): a mapping, plus base fields that apply to later records of a pack."""

import re

import numpy as np

from monitor.decode.base import ExtractedReadings
from monitor.decode.field_index import FieldIndex, FieldRows
from monitor.decode.mapped import MappedDecoder
from monitor.decode.mapping import TIME, FieldLookup
from monitor.decode.presets import SENML_BASE_FIELDS, SENML_EXTENSION
from monitor.decode.reasons import CODE, Reason
from monitor.decode.records import RecordChunk
from monitor.decode.times import NO_TIME, convert_epochs
from monitor.decode.tree import KEY_END, KEY_START, PARENT, Tree
from monitor.model.arrays import Floats, Ints

FIRST_ABSOLUTE_TIME = 2**28  # A smaller time is relative to now, which here is the record's time.
# A name that identifies a device and no sensor on it (RFC 9039, RFC 4122, RFC 7254).
DEVICE_URN = re.compile(r"urn:(dev:(mac|ow|org|os|ops)|uuid|gsma:imei):[^:/_;]+")


class SenmlDecoder(MappedDecoder):
    def build_names(self, get_field: FieldLookup) -> tuple[str, str]:
        """A record that names only its device differs from the device's others by its unit."""
        fields = self.topic.fields
        if (fields.asset, fields.channel, fields.pattern) == (None, None, None):
            name = get_field("n") or ""
            device = ((get_field("bn") or "") + name).rstrip("/:")
            unit = get_field("u") or get_field("bu")
            if device and unit and (not name or DEVICE_URN.fullmatch(device)):
                return device, unit
        return super().build_names(get_field)

    def select_rows(self, chunk: RecordChunk, tree: Tree, index: FieldIndex) -> FieldRows:
        slots, parents = self.mapping.slots, tree.nodes[:, PARENT]
        failed = tree.get_message_indices(index.get_slot_nodes(slots[SENML_EXTENSION]))
        for message in failed.tolist():
            cause = "the message requires a SenML extension (a key ending in _)"
            chunk.fail_message(message, Reason.MALFORMED, cause)
        readings = index.readings
        if len(base_values := index.get_slot_nodes(slots["bv"])):
            readings = np.union1d(readings, self._find_base_value_records(tree, index, base_values))
        if len(sums := index.get_slot_nodes(slots["s"])):
            index.unmapped = np.union1d(index.unmapped, sums)
        if len(failed):
            readings = readings[~np.isin(tree.get_message_indices(readings), failed)]
        rows = index.gather_rows(tree, readings)
        records = np.empty(rows.fields.shape[1], np.int64)
        records[rows.row_indexes] = parents[readings]
        for slot in (slots[name] for name in SENML_BASE_FIELDS):
            if len(bases := index.get_slot_nodes(slot)):
                rows.fields[slot] = _find_bases_in_effect(tree, bases, records)
        return rows

    def get_times(self, chunk: RecordChunk, tree: Tree, rows: FieldRows, series: Ints) -> Ints:
        seconds = self._parse_terms(tree, rows, TIME)
        seconds += self._parse_terms(tree, rows, self.mapping.slots["bt"])
        times = convert_epochs(seconds, self.topic.time_unit)
        if len(relative := np.flatnonzero(np.abs(seconds) < FIRST_ABSOLUTE_TIME)):
            now = chunk.get_record_times(
                tree.get_message_indices(rows.get_first_readings(relative))
            )
            absolute = convert_epochs(now + seconds[relative] * 1e6, "us")
            times[relative] = np.where(now == NO_TIME, NO_TIME, absolute)
        return rows.expand_to_readings(times)

    def adjust_readings(
        self, chunk: RecordChunk, extracted: ExtractedReadings, rows: FieldRows
    ) -> None:
        tree, slot = extracted.tree, self.mapping.slots["bv"]
        if rows.fields[slot].max(initial=-1) < 0:
            return
        key_starts, key_ends = tree.nodes[extracted.node][:, [KEY_START, KEY_END]].T
        is_value = tree.text[key_starts] == ord("v")
        is_base_only = ~is_value & (self.topic.fields.value is None)
        extracted.value[is_base_only], extracted.reason_codes[is_base_only] = 0, 0
        takes_base = is_base_only | (key_ends - key_starts == len("v"))
        bases = rows.expand_to_readings(self._parse_terms(tree, rows, slot))
        with np.errstate(over="ignore"):
            extracted.value += np.where(takes_base, bases, 0)
        is_overflow = ~np.isfinite(extracted.value) & (extracted.reason_codes == 0)
        extracted.reason_codes[is_overflow] = CODE[Reason.NOT_FINITE]

    def _find_base_value_records(self, tree: Tree, index: FieldIndex, base_values: Ints) -> Ints:
        """Return a node of each record that has a name, unit or time, and only the base value."""
        slots, parents = self.mapping.slots, tree.nodes[:, PARENT]
        if self.topic.fields.value is not None:
            return base_values[:0]
        nodes = np.concatenate(
            [index.get_slot_nodes_without_readings(slot) for slot in (slots["n"], slots["u"], TIME)]
        )
        records, first = np.unique(parents[nodes], return_index=True)
        has_other_value = index.slot_nodes[records][:, [slots["s"], slots["vd"]]].max(axis=1) >= 0
        has_base = _find_bases_in_effect(tree, base_values, records) >= 0
        return np.extract(has_base & ~has_other_value, nodes[first])

    def _parse_terms(self, tree: Tree, rows: FieldRows, slot: int) -> Floats:
        """Return a field of each row as a number, or 0 where it is absent."""
        nodes, terms = rows.fields[slot], np.zeros(rows.fields.shape[1])
        if len(present := np.flatnonzero(nodes >= 0)):
            terms[present] = self.parse_values(tree, nodes[present])[0]
        return terms


def _find_bases_in_effect(tree: Tree, bases: Ints, records: Ints) -> Ints:
    """Return the last of `bases` up to each record in the same pack, or -1."""
    parents = tree.nodes[:, PARENT]
    base_records = parents[bases]
    starts = records.searchsorted(base_records)
    latest = np.repeat(np.arange(len(bases)), np.diff(starts, append=len(records)).clip(0))
    latest, result = latest[: len(records) - starts[0]], np.full(len(records), -1)
    is_same_pack = parents[base_records][latest] == parents[records[starts[0] :]]
    result[starts[0] :] = np.where(is_same_pack, bases[latest], -1)
    return result
