"""Telegraf's metrics, as JSON or as Influx line protocol."""

import numpy as np

from monitor.config.bounds import Bounds
from monitor.config.topics import Topic
from monitor.decode.base import ExtractedReadings
from monitor.decode.field_index import FieldRows
from monitor.decode.formats.influx import scan_influx
from monitor.decode.interning import InternTable
from monitor.decode.mapped import MappedDecoder
from monitor.decode.mapping import QUALITY
from monitor.decode.reasons import CODE, Reason
from monitor.decode.records import RecordChunk
from monitor.decode.selection import ChannelSelector
from monitor.decode.tree import Tree
from monitor.model.arrays import Ints, kernel

UNNAMED = -CODE[Reason.BAD_QUALITY]


@kernel
def _fill_unnamed(metric_ids: Ints, latest_series: Ints, series: Ints) -> None:
    for row in range(len(series)):
        if series[row] == UNNAMED:
            series[row] = latest_series[metric_ids[row]]
        else:
            latest_series[metric_ids[row]] = series[row]


class TelegrafDecoder(MappedDecoder):
    def __init__(self, topic: Topic, bounds: Bounds, selector: ChannelSelector) -> None:
        super().__init__(topic, bounds, selector)
        self._metrics = InternTable()

    def scan_chunk(self, chunk: RecordChunk) -> Tree:
        return scan_influx(chunk) if self.topic.format == "influx" else super().scan_chunk(chunk)

    def adjust_readings(
        self, chunk: RecordChunk, extracted: ExtractedReadings, rows: FieldRows
    ) -> None:
        """For a node without a value, the OPC UA inputs send `Quality` and no field name.

        That reading goes to the latest channel that had the same measurement and tags.
        """
        if rows.fields[QUALITY].max(initial=-1) < 0:
            return
        identity = rows.fields[[self.mapping.slots["name"], self.mapping.slots["tags"]]]
        self._metrics.clear_if_changed(self.catalog)
        ids = self._metrics.intern_fields(extracted.tree, identity, self.max_name_bytes)
        latest_series = self._metrics.update_cache(ids, lambda row: UNNAMED)
        indexes = np.flatnonzero(rows.expand_to_readings(rows.fields[QUALITY] >= 0))
        series = extracted.series[indexes]
        _fill_unnamed(rows.expand_to_readings(ids)[indexes], latest_series, series)
        extracted.series[indexes] = series
