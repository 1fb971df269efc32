"""The paths of the values, names, times and qualities in each format."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import msgspec

from monitor.config.topics import Fields, Topic, split_template, to_tuple


@dataclass(frozen=True)
class Preset:
    fields: Fields
    # Names for several paths that mean the same, best first. They share one slot.
    aliases: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    extra_fields: tuple[str, ...] = ()  # Further fields that the format's decoder reads.
    metadata: tuple[str, ...] = ()  # Paths that are not readings, and are not counted as unmapped.
    is_shared_topic: bool = False  # A message without readings is counted, but is not a failure.
    has_explicit_values: bool = False  # Whether `fields.value` comes from the config.


def _join_paths(prefixes: tuple[str, ...], *suffixes: str) -> tuple[str, ...]:
    return tuple(prefix + suffix for suffix in suffixes for prefix in prefixes)


NATIVE = Preset(
    Fields(
        value=("value", "values.**"),
        channel=("$field", "channel"),
        asset="asset",
        time="timestamp",
        quality="quality",
    )
)

# A Telegraf series is a name and all its tags, so a shorter name could merge two machines.
TELEGRAF_METRICS = ("", "metrics.")
TELEGRAF = Preset(
    Fields(
        value=_join_paths(TELEGRAF_METRICS, "fields.**"),
        channel="$field",
        asset=("{name}/{tags}", "name"),
        time=_join_paths(TELEGRAF_METRICS, "timestamp"),
        quality=_join_paths(TELEGRAF_METRICS, "fields.Quality"),
        good="opc-ua",
    ),
    aliases={name: _join_paths(TELEGRAF_METRICS, name) for name in ("name", "tags")},
    extra_fields=("name", "tags"),
    metadata=_join_paths(TELEGRAF_METRICS, "fields.DataType"),
)

KEPWARE = Preset(
    Fields(
        value="values.v",
        channel="values.id",
        pattern=r"(?P<asset>.+)\.(?P<channel>.+)",
        time=("values.t", "timestamp"),
        quality="values.q",
    )
)

HISTORIAN_SCHEMA_ONLY = r"(?!(.*\.)?_(?!historian)).*"
UMH_CLASSIC = Preset(
    Fields(
        value="**",
        channel=("{$topic}.{$key}.{$field}", "{$topic}.{$field}"),
        pattern=r"(umh\.v1\.)?(?P<asset>.+?)\._historian\.(?P<channel>.+)",
        time="timestamp_ms",
        only={"$topic": HISTORIAN_SCHEMA_ONLY, "$key": HISTORIAN_SCHEMA_ONLY},
    )
)

# The data contract stays in the asset, because one tag can be sent under two in different units.
UMH_CORE = Preset(
    Fields(
        value="value",
        channel="$key",
        pattern=r"(umh\.v1\.)?(?P<asset>.+?\._[^.]+)\.(?P<channel>.+)",
        time="timestamp_ms",
        quality="$header.opcua_attr_statuscode",
        good="opc-ua",
    ),
    is_shared_topic=True,
)

# `OpcUaDecoder` finds the payload's fields by structure. The paths into DataValues apply only
# when `fields.value` is configured.
DATA_VALUES = ("Messages.Payload.*.", "Payload.*.", "Value.")
DATA_SETS = ("Messages.", "")
CONTROL_TYPES = "event|condition|keepalive|metadata|status|connection|application|endpoints|action"
OPC_UA = Preset(
    Fields(
        channel=("{NodeId}.{$field}", "$field", "NodeId", "DisplayName"),
        asset=(
            "@server",
            "{@publisher}/{@group}/{@writer}",
            "{@publisher}/{@writer}",
            "{@publisher}/{@group}",
            "@publisher",
            "{@group}/{@writer}",
            "@writer",
            "@subject",
        ),
        time=_join_paths(DATA_VALUES, "SourceTimestamp", "ServerTimestamp"),
        quality=_join_paths(
            (*DATA_VALUES, *DATA_SETS), "Status.Code", "StatusCode.Code", "Status", "StatusCode"
        ),
        good="opc-ua",
        only={"@type": f"(?!ua-({CONTROL_TYPES})).*"},
    ),
    aliases={
        "@server": ("EndpointUrl", "ApplicationUri"),
        "@publisher": _join_paths(DATA_SETS, "PublisherId"),
        "@group": _join_paths(DATA_SETS, "WriterGroupName", "DataSetWriterGroup"),
        # OPC Publisher numbers its writers per group, and renumbers them on updates.
        "@writer": _join_paths(DATA_SETS, "DataSetWriterName", "DataSetWriterId"),
        "@subject": ("$header.subject", "$header.ce_subject"),
        "@type": _join_paths(DATA_SETS, "MessageType"),
        "@sent": _join_paths(DATA_SETS, "Timestamp"),
    },
    extra_fields=("@sent",),
    metadata=("**",),
)

SENML_BASE_FIELDS = ("bn", "bt", "bu", "bv")
SENML_EXTENSION = "*_"
SENML = Preset(
    Fields(
        value=("v", "vb", "vs"),
        channel=("{bn}{n}", "n", "{bn}/{u}", "{bn}/{bu}", "bn"),
        pattern=r"(?P<asset>.*?[^/:])[/:]++(?P<channel>[^/:]++(/s2?)?)",
        time="t",
    ),
    extra_fields=(*SENML_BASE_FIELDS, SENML_EXTENSION, "n", "u", "s", "vd"),
    metadata=("ut", "bver"),
)

# One entry of BatchPutAssetPropertyValue, the whole request, and a property notification.
SITEWISE_ENTRIES = ("", "entries.", "payload.")
SITEWISE_VALUES = ("propertyValues.", "entries.propertyValues.", "payload.values.")
SITEWISE = Preset(
    Fields(
        value=_join_paths(SITEWISE_VALUES, "value.**"),
        channel=("propertyAlias", "propertyId"),
        asset="assetId",
        pattern=r"/?(?P<asset>.+)/(?P<channel>.+)",
        time=_join_paths(SITEWISE_VALUES, "timestamp.timeInSeconds"),
        quality=_join_paths(SITEWISE_VALUES, "quality"),
    ),
    aliases={
        **{
            name: _join_paths(SITEWISE_ENTRIES, name)
            for name in ("propertyAlias", "propertyId", "assetId")
        },
        "@nanoseconds": _join_paths(SITEWISE_VALUES, "timestamp.offsetInNanos"),
    },
    extra_fields=("@nanoseconds",),
    metadata=_join_paths(SITEWISE_ENTRIES, "entryId"),
)

PRESETS = {
    **dict.fromkeys(("json", "connect", "avro", "protobuf"), NATIVE),
    "telegraf-json": TELEGRAF,
    "influx": TELEGRAF,
    "kepware": KEPWARE,
    "umh-classic": UMH_CLASSIC,
    "umh-core": UMH_CORE,
    "opc-ua": OPC_UA,
    "senml": SENML,
    "sitewise": SITEWISE,
}


def get_preset(topic: Topic) -> Preset:
    """Return the preset of the topic's format, overridden by the topic's `fields`."""
    preset, configured = PRESETS[topic.format], topic.fields
    items = msgspec.structs.asdict(configured).items()
    overrides = {key: value for key, value in items if value is not None}
    if preset is NATIVE and configured.value is not None and configured.channel is None:
        overrides["channel"] = ("$field", "channel", "$path")
    if configured.asset is not None:
        overrides.setdefault("pattern", None)
    # A field that the config has replaced is still part of the format.
    replaced = [
        path
        for key in overrides.keys() & {"time", "quality", "asset", "channel"}
        for template in to_tuple(getattr(preset.fields, key))
        for path in split_template(template)[1::2]
    ]
    return replace(
        preset,
        fields=msgspec.structs.replace(preset.fields, **overrides),
        metadata=() if configured.value is not None else (*preset.metadata, *replaced),
        has_explicit_values=configured.value is not None,
    )
