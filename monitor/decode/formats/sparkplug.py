"""Sparkplug B. An asset is `group/node` or `group/node/device`, and a channel is a metric."""

from typing import NamedTuple

import numpy as np

from monitor.config.bounds import Bounds
from monitor.config.topics import Topic
from monitor.decode.base import Decoder, ExtractedReadings
from monitor.decode.catalog import IGNORED
from monitor.decode.formats.sparkplug_births import Address, Birth, BirthRegistry, get_address
from monitor.decode.formats.sparkplug_compression import COMPRESSED_UUID, decompress_payload
from monitor.decode.formats.sparkplug_scan import (
    ALIAS,
    DATATYPE,
    FLAGS,
    HAS_ALIAS,
    HAS_NAME,
    IS_BAD,
    IS_DEFINITION,
    IS_HISTORICAL,
    IS_LONG,
    TIME,
    scan_sparkplug,
)
from monitor.decode.interning import InternTable
from monitor.decode.reasons import CODE, Reason, RejectedError
from monitor.decode.records import RecordChunk
from monitor.decode.scalars import parse_numbers
from monitor.decode.selection import ChannelSelector
from monitor.decode.times import NO_TIME, convert_epochs
from monitor.decode.tree import ARRAY, INTEGER, KIND, OBJECT, PARENT, Tree
from monitor.model.arrays import Flags, Floats, Ints

INT_64, STRING, TEXT, TEMPLATE = 4, 12, 14, 19
SUPPORTED_TYPES = frozenset({0, *range(1, STRING + 1), TEXT})  # 0: not declared.
IS_SUPPORTED = np.isin(np.arange(TEXT + 2), list(SUPPORTED_TYPES))
# By datatype, how many of an integer's 64 bits are unused. Types 1 to 4 are signed.
UNUSED_BITS = np.array([0, 56, 48, 32, 0, 56, 48, 32, 0, 0])
SESSION_METRIC = "bdSeq"
CONTROL_PREFIXES = ("Node Control/", "Device Control/", "Properties/")
NO_ADDRESS_CAUSE = "no MQTT topic (spBv1.0/...) is in its key or headers"
NO_BIRTH = Birth("")
UNSUPPORTED = -CODE[Reason.UNSUPPORTED_TYPE]


class Payloads(NamedTuple):
    """A tree with a root for each payload and a node for each metric."""

    tree: Tree
    details: Ints  # [node, column]
    roots: Ints  # By payload, followed by the number of nodes. A JSON message may hold several.
    addresses: list[Address | None]  # By payload; None if it is not to be read.


class SparkplugDecoder(Decoder):
    SAVED = ("births",)

    def __init__(self, topic: Topic, bounds: Bounds, selector: ChannelSelector) -> None:
        super().__init__(topic, bounds, selector)
        self.births = BirthRegistry()
        self._paths, self._series = InternTable(), InternTable((np.int64, 2))

    def needs_unwrapping(self, chunk: RecordChunk) -> bool:
        return super().needs_unwrapping(chunk) or COMPRESSED_UUID in b"".join(chunk.payloads)

    def unwrap_payload(self, payload: bytes) -> bytes:
        return decompress_payload(super().unwrap_payload(payload), self.bounds.message_bytes)

    def scan_payloads(self, chunk: RecordChunk) -> Payloads:
        addresses = list(map(get_address, chunk.records))
        for message, address in enumerate(addresses):
            if address is None and chunk.payloads[message]:
                chunk.fail_message(message, Reason.MALFORMED, NO_ADDRESS_CAUSE)
            elif address and address.verb != "DATA" and address.is_control:
                chunk.payloads[message] = b""
        tree, details = scan_sparkplug(chunk.payloads)
        chunk.report_scan_errors(tree.error_codes, "the message is not a Sparkplug B payload")
        if not all(chunk.payloads):
            pairs = zip(addresses, chunk.payloads, strict=True)
            addresses = [address if payload else None for address, payload in pairs]
        return Payloads(tree, details, tree.roots, addresses)

    def extract_readings(self, chunk: RecordChunk) -> ExtractedReadings:
        tree, details, roots, _ = payloads = self.scan_payloads(chunk)
        births, deaths = self._track_sessions(chunk, payloads)
        _report_empty_data(chunk, payloads)
        nodes = np.flatnonzero(tree.nodes[:, KIND] != OBJECT)
        payload_indices = np.repeat(np.arange(len(births)), np.diff(roots))[nodes]

        def identify_metric(row: int) -> tuple[int, int]:
            return self._identify_metric(births[payload_indices[row]], payloads, nodes[row])

        paths = self._paths.intern_paths(tree)[nodes]
        serials = np.array([birth.serial for birth in births], np.int64)[payload_indices]
        self._series.clear_if_changed(self.catalog, self._paths.generation)
        metrics = self._series.get_values(
            self._series.intern_pairs(tree, serials, paths), identify_metric
        )
        series, columns = metrics[:, 0].copy(), details.take(nodes, axis=0)
        flags, kinds = columns[:, FLAGS], tree.nodes[nodes, KIND]
        is_supported = (kinds != ARRAY) & IS_SUPPORTED.take(columns[:, DATATYPE], mode="clip")
        series[~is_supported & (series >= 0)] = UNSUPPORTED
        series[(flags & IS_HISTORICAL != 0) & (series >= 0)] = -CODE[Reason.HISTORICAL]
        series[flags & IS_DEFINITION != 0] = IGNORED

        values, codes = self.parse_values(tree, nodes)
        if len(rows := np.flatnonzero(kinds == INTEGER)):
            datatypes = np.where(columns[rows, DATATYPE], columns[rows, DATATYPE], metrics[rows, 1])
            bits = tree.numbers[nodes[rows]]
            values[rows] = _convert_integers(bits, datatypes)
            is_ambiguous = (datatypes == 0) & _may_be_negative(bits, flags[rows] & IS_LONG != 0)
            codes[rows[is_ambiguous]] = CODE[Reason.UNKNOWN_DATATYPE]
        codes[flags & IS_BAD != 0] = CODE[Reason.BAD_QUALITY]
        times = convert_epochs(columns[:, TIME], "ms")
        if len(absent := np.flatnonzero(times == 0)):
            times[absent] = chunk.get_record_times(tree.get_message_indices(nodes[absent]))
        extracted = ExtractedReadings(tree, nodes, series, times, values, codes)
        return _insert_deaths(extracted, np.array(deaths)) if deaths else extracted

    def _track_sessions(
        self, chunk: RecordChunk, payloads: Payloads
    ) -> tuple[list[Birth], list[tuple[int, int, int]]]:
        """Return the birth in effect for each payload, and a node, series and time per death."""
        births, deaths = [NO_BIRTH] * len(payloads.addresses), []
        births_by_asset = self.births.by_asset
        for index, address in enumerate(payloads.addresses):
            if address is None:
                continue
            verb, node, asset = address
            if verb == "DATA":
                births[index] = births_by_asset.get(asset) or self.births.add_birth(
                    node, Birth(asset)
                )
                continue
            root = payloads.roots[index : index + 1]
            sent = int(convert_epochs(payloads.details[root, TIME], "ms")[0])
            received = int(chunk.get_record_times(payloads.tree.get_message_indices(root))[0])
            birth = self._parse_birth(asset, payloads, index)
            if verb == "DEATH":
                offline_channels = self._handle_death_certificate(
                    address, birth.session, sent, received
                )
                deaths += [(int(root[0]), series, time) for series, time in offline_channels]
                continue
            if asset == node:
                self.births.remove_node(node)
            birth.clock_lead = sent - received if min(sent, received) > 0 else 0
            births[index] = self.births.add_birth(node, birth)
        return births, deaths

    def _parse_birth(self, asset: str, payloads: Payloads, index: int) -> Birth:
        birth, (root, end) = Birth(asset), payloads.roots[index : index + 2].tolist()
        metrics = payloads.details[root + 1 : end].tolist()
        for node, (alias, _, datatype, flags) in enumerate(metrics, root + 1):
            if flags & IS_DEFINITION or not flags & HAS_NAME:
                continue
            try:
                name = self._get_metric_name(birth, payloads, node)
            except RejectedError:
                continue
            is_composite = payloads.tree.nodes[node, KIND] <= ARRAY
            birth.datatypes[name] = TEMPLATE if is_composite else datatype
            if flags & HAS_ALIAS:
                birth.names[alias] = name
            if name == SESSION_METRIC:
                session = parse_numbers(payloads.tree, np.array([node]))[0]
                birth.session = int(session) if abs(session) < 2**63 else None
        return birth

    def _handle_death_certificate(
        self, address: Address, session: int | None, sent: int, received: int
    ) -> list[tuple[int, int]]:
        """Return the series and time of each channel that goes offline."""
        birth, is_node = self.births.by_asset.get(address.asset), address.asset == address.node
        if birth and None not in (session, birth.session) and session != birth.session:
            return []
        deaths = []
        for offline_channels in filter(
            None, self.births.get_node_births(address.node) if is_node else [birth]
        ):
            # A node's certificate is written at connection, so the record's time is used.
            has_timestamp = not is_node and sent > 0
            if offline_channels.is_alive and (has_timestamp or received != NO_TIME):
                time = sent if has_timestamp else received + offline_channels.clock_lead
                all_series = (
                    self._register_series(offline_channels, name)
                    for name in offline_channels.datatypes
                )
                deaths += [(series, time) for series in all_series if series >= 0]
            offline_channels.is_alive = False
        return deaths

    def _identify_metric(self, birth: Birth, payloads: Payloads, node: int) -> tuple[int, int]:
        """Return a metric's series, and the datatype that its birth declared."""
        if birth is NO_BIRTH:
            return IGNORED, 0
        try:
            name = self._get_metric_name(birth, payloads, node)
        except RejectedError as error:
            return -CODE[error.reason], 0
        return self._register_series(birth, name), birth.datatypes.get(name, 0)

    def _register_series(self, birth: Birth, name: str) -> int:
        if name == SESSION_METRIC or name.startswith(CONTROL_PREFIXES):
            return IGNORED
        series = self.catalog.register_series(birth.asset, name)
        is_supported = birth.datatypes.get(name, 0) in SUPPORTED_TYPES
        return series if is_supported or series < 0 else UNSUPPORTED

    def _get_metric_name(self, birth: Birth, payloads: Payloads, node: int) -> str:
        """The members of a template are named `instance/member`."""
        tree, (alias, flags) = payloads.tree, payloads.details[node, [ALIAS, FLAGS]].tolist()
        if not flags & HAS_NAME:
            if flags & HAS_ALIAS and alias in birth.names:
                return birth.names[alias]
            raise RejectedError(Reason.UNKNOWN_ALIAS if flags & HAS_ALIAS else Reason.BAD_NAME)
        name, parent = tree.get_key(node, self.bounds.name_length), tree.nodes[node, PARENT]
        if tree.nodes[parent, PARENT] >= 0:
            name = f"{self._get_metric_name(birth, payloads, parent)}/{name}"
        if len(name) > self.bounds.name_length:
            raise RejectedError(Reason.NAME_TOO_LONG)
        return name


def _report_empty_data(chunk: RecordChunk, payloads: Payloads) -> None:
    for index in np.flatnonzero(np.diff(payloads.roots) == 1).tolist():
        if (address := payloads.addresses[index]) and address.verb == "DATA":
            message = int(payloads.tree.get_message_indices(payloads.roots[index]))
            chunk.fail_message(message, Reason.NO_READINGS, "the data message has no metrics")


def _convert_integers(bits: Ints, datatypes: Ints) -> Floats:
    """Signed integers are sent in unsigned fields, so the datatype locates the sign bit."""
    unused = UNUSED_BITS[datatypes.clip(0, len(UNUSED_BITS) - 1)]
    shifted = bits << unused
    unsigned = shifted.view(np.uint64) >> unused.view(np.uint64)
    return np.asarray(np.where(datatypes <= INT_64, shifted >> unused, unsigned))


def _may_be_negative(bits: Ints, is_long: Flags) -> Flags:
    """Whether the highest set bit is the sign bit of some datatype that uses this field."""
    is_narrow_sign = (bits >> 7 == 1) | (bits >> 15 == 1) | (bits >> 31 == 1)
    return np.asarray((bits < 0) | (is_narrow_sign & ~is_long))


def _insert_deaths(extracted: ExtractedReadings, deaths: Ints) -> ExtractedReadings:
    node, series, time = deaths.T
    rows = extracted.node.searchsorted(node)
    return ExtractedReadings(
        extracted.tree,
        np.insert(extracted.node, rows, node),
        np.insert(extracted.series, rows, series),
        np.insert(extracted.time, rows, time),
        np.insert(extracted.value, rows, np.nan),
        np.insert(extracted.reason_codes, rows, CODE[Reason.OFFLINE]),
    )
