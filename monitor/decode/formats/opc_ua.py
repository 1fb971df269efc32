"""OPC UA PubSub JSON, with any combination of headers, and OPC Publisher's samples."""

import re

import numpy as np

from monitor.config.bounds import Bounds
from monitor.config.topics import Topic
from monitor.decode import mapping
from monitor.decode.base import ExtractedReadings
from monitor.decode.field_index import FieldIndex, FieldRows
from monitor.decode.formats import opc_ua_structure as labels
from monitor.decode.formats.opc_ua_heartbeats import HeartbeatTracker
from monitor.decode.mapped import MappedDecoder
from monitor.decode.mapping import QUALITY, TIME, PathRole, build_path_fields
from monitor.decode.presets import OPC_UA
from monitor.decode.reasons import CODE, Reason
from monitor.decode.records import RecordChunk
from monitor.decode.selection import ChannelSelector
from monitor.decode.times import NO_TIME
from monitor.decode.tree import PARENT, Tree
from monitor.model.arrays import Ints
from monitor.model.state import State

VERBOSE_ENUMERATION = re.compile(r".+_(-?\d{1,10})", re.ASCII)
ROLES = {
    **dict.fromkeys((labels.FIELD, labels.VALUE, labels.ELEMENT), PathRole(mapping.VALUE)),
    labels.SOURCE_TIME: PathRole(TIME, 0),
    labels.SERVER_TIME: PathRole(TIME, 1),
    labels.PAYLOAD_TIME: PathRole(TIME, 2),
    labels.STATUS_CODE: PathRole(QUALITY, 0, scope_depth=1),
    labels.STATUS_SYMBOL: PathRole(QUALITY, 1, scope_depth=1),
    labels.STATUS: PathRole(QUALITY, 2),
    labels.UNMAPPED: PathRole(mapping.UNMAPPED),
}


class OpcUaDecoder(MappedDecoder):
    def __init__(self, topic: Topic, bounds: Bounds, selector: ChannelSelector) -> None:
        super().__init__(topic, bounds, selector)
        self._is_labelled = topic.fields.value is None
        self.mapping.has_wildcard |= self._is_labelled
        self._heartbeats = HeartbeatTracker()
        self._placeholders = np.empty(0, np.int64)
        # The slots whose paths come from the config. These take precedence over the labels.
        builtin = {*OPC_UA.aliases, "NodeId", "DisplayName"}
        slots = self.mapping.slots
        self._configured_slots = set(slots.values()) - {
            slots[name] for name in builtin & slots.keys()
        }
        for slot, paths in ((TIME, topic.fields.time), (QUALITY, topic.fields.quality)):
            if paths is not None:
                self._configured_slots.add(slot)

    def save(self) -> State:
        return super().save() | {"heartbeats": self._heartbeats.save()}

    def restore(self, state: State) -> None:
        super().restore(state)
        if "heartbeats" in state:  # Absent if the topic had another format.
            self._heartbeats.restore(state["heartbeats"])

    def scan_chunk(self, chunk: RecordChunk) -> Tree:
        tree = super().scan_chunk(chunk)
        if self._is_labelled:
            self._placeholders = labels.label_nodes(tree)
        return tree

    def get_role(self, tree: Tree, node: int) -> PathRole:
        by_path = super().get_role(tree, node)
        if (
            not self._is_labelled
            or tree.labels[node] == labels.HEADER
            or by_path.slot in self._configured_slots
        ):
            return by_path
        role = ROLES.get(int(tree.labels[node]), PathRole(mapping.METADATA))
        return PathRole(mapping.METADATA) if role.slot in self._configured_slots else role

    def get_path_fields(self, tree: Tree, node: int) -> dict[str, str]:
        if not self._is_labelled:
            return super().get_path_fields(tree, node)
        path, parts = self.build_path(tree, node), []
        while tree.labels[node] != labels.HEADER:
            if tree.labels[node] == labels.FIELD:
                parts.append(tree.get_key(node, self.mapping.max_length))
            elif tree.labels[node] == labels.ELEMENT:
                parts.append(str(tree.positions[node]))
            node = int(tree.nodes[node, PARENT])
        return build_path_fields(path, parts[::-1])

    def parse_value_text(self, text: str) -> tuple[float, Reason | None]:
        match = VERBOSE_ENUMERATION.fullmatch(text)
        return super().parse_value_text(match[1] if match else text)

    def select_rows(self, chunk: RecordChunk, tree: Tree, index: FieldIndex) -> FieldRows:
        """The encoding omits a null value, so a DataValue without one is a missing reading."""
        if not self._is_labelled:
            rows = super().select_rows(chunk, tree, index)
        elif len(self._placeholders):
            rows = index.gather_rows(tree, np.union1d(index.readings, self._placeholders))
        else:
            rows = index.gather_rows(tree, index.readings)
        if TIME not in self._configured_slots:
            times, sent_times = rows.fields[TIME], rows.fields[self.mapping.slots["@sent"]]
            np.copyto(times, sent_times, where=times < 0)
        return rows

    def adjust_readings(
        self, chunk: RecordChunk, extracted: ExtractedReadings, rows: FieldRows
    ) -> None:
        codes, tree = extracted.reason_codes, extracted.tree
        if len(self._placeholders):
            empty = extracted.node.searchsorted(self._placeholders)
            codes[empty[codes[empty] != CODE[Reason.BAD_QUALITY]]] = CODE[Reason.NULL]
        if TIME in self._configured_slots:
            return
        time_nodes, sent_nodes = rows.fields[TIME], rows.fields[self.mapping.slots["@sent"]]
        has_own_time = rows.expand_to_readings(time_nodes != sent_nodes)
        is_tracked = has_own_time & (extracted.series >= 0) & (extracted.time != NO_TIME)
        if is_tracked.any():
            indexes = slice(None) if is_tracked.all() else np.flatnonzero(is_tracked)
            values = (
                np.where(codes == 0, extracted.value, np.nan) if codes.any() else extracted.value
            )
            extracted.time[indexes] = self._heartbeats.timestamp_heartbeats(
                tree,
                self.catalog,
                extracted.series[indexes],
                extracted.time[indexes],
                self._get_sent_times(chunk, tree, rows, sent_nodes)[indexes],
                values[indexes],
            )

    def _get_sent_times(self, chunk: RecordChunk, tree: Tree, rows: FieldRows, nodes: Ints) -> Ints:
        """Return each reading's message timestamp, or else its record's."""
        run_starts = np.flatnonzero(np.diff(nodes, prepend=-2))
        run_times, _ = self.time_parser.parse_times(tree, nodes[run_starts])
        times = rows.expand_to_readings(
            np.repeat(run_times, np.diff(run_starts, append=len(nodes)))
        )
        if (is_absent := times == NO_TIME).any():
            record_times = chunk.get_record_times(np.arange(len(chunk.records)))
            counts = np.diff(rows.reading.searchsorted(tree.roots))
            times = np.where(is_absent, np.repeat(record_times, counts), times)
        return times
