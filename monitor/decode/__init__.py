"""Decodes Kafka records into readings.

A format's scanner turns a chunk of messages into one tree, a field mapping finds the readings in
the tree, and a catalog groups them by asset. Kernels do the work for each reading; Python handles
each distinct name once.
"""

from importlib import import_module

from monitor.config.bounds import Bounds
from monitor.config.channels import ChannelSettings
from monitor.config.root import Config
from monitor.config.topics import Topic
from monitor.decode.base import DecodedBatch, Decoder
from monitor.decode.reasons import RetryLaterError
from monitor.decode.records import Message, Record
from monitor.decode.selection import ChannelSelector

__all__ = [
    "DecodedBatch",
    "Decoder",
    "Message",
    "Record",
    "RetryLaterError",
    "build_decoder",
    "warm_decoders",
]

# The formats with a decoder of their own. Each is imported on use, with the library that it needs.
DECODER_CLASSES = {
    "avro": "formats.avro.AvroDecoder",
    "influx": "formats.telegraf.TelegrafDecoder",
    "opc-ua": "formats.opc_ua.OpcUaDecoder",
    "protobuf": "formats.protobuf.ProtobufDecoder",
    "senml": "formats.senml.SenmlDecoder",
    "sitewise": "formats.sitewise.SiteWiseDecoder",
    "sparkplug": "formats.sparkplug.SparkplugDecoder",
    "sparkplug-json": "formats.sparkplug_json.SparkplugJsonDecoder",
    "telegraf-json": "formats.telegraf.TelegrafDecoder",
}
# By format, a message with a reading, so that every kernel is compiled.
WARM_UP_MESSAGES = {
    "json": b'{"values": {"on": true}}',
    "influx": b'm on=1,Quality="OK"',
    "telegraf-json": b'{"fields": {"on": 1, "Quality": "OK"}}',
    "opc-ua": b'{"on": {"Value": 1, "SourceTimestamp": "2026-01-01T00:00:00Z"}}',
}


def build_decoder(topic: Topic, bounds: Bounds, selector: ChannelSelector | None = None) -> Decoder:
    """Build a decoder for one partition."""
    path = DECODER_CLASSES.get(topic.format, "repeated.RepeatedJsonDecoder")
    module, _, name = path.rpartition(".")
    decoder_class: type[Decoder] = getattr(import_module(f"{__name__}.{module}"), name)
    return decoder_class(topic, bounds, selector or ChannelSelector(ChannelSettings()))


def warm_decoders(config: Config) -> None:
    """Compile or load the kernels of these topics. Raises InputError for an invalid schema file."""
    decoder = build_decoder(Topic(name="warm"), config.bounds)
    for _ in range(2):  # The second message matches the layout of the first.
        decoder.decode_records([Message(b'{"timestamp": 0, "values": {"level": 1}}')])
    for topic in (*config.kafka.topics, Topic(name="warm")):
        build_decoder(topic, config.bounds).decode_records([Message(None)])
        if message := WARM_UP_MESSAGES.get(topic.format):
            plain_topic = Topic(name="warm", format=topic.format)
            build_decoder(plain_topic, config.bounds).decode_records(
                [Message(message, timestamp=0)]
            )
