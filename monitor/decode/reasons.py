"""Why input is rejected. These become metric labels, so the set is fixed."""

from enum import StrEnum, auto


class Reason(StrEnum):
    # The reading is kept as NaN: the sensor reported, but no usable value.
    BAD_QUALITY = auto()
    NULL = auto()
    NOT_FINITE = auto()
    SENTINEL = auto()
    TEXT = auto()
    OFFLINE = auto()
    UNKNOWN_DATATYPE = auto()
    # The reading is dropped.
    BAD_TIME = auto()
    BAD_NAME = auto()
    NAME_TOO_LONG = auto()
    UNKNOWN_ALIAS = auto()
    HISTORICAL = auto()
    UNMAPPED_FIELD = auto()
    UNSUPPORTED_TYPE = auto()
    # The message is dropped.
    MALFORMED = auto()
    TOO_LARGE = auto()
    TOO_DEEP = auto()
    NO_READINGS = auto()
    UNKNOWN_SCHEMA = auto()


# Arrays store a reason as its code, with 0 for none.
CODE = {reason: code for code, reason in enumerate(Reason, 1)}
REASON = dict(enumerate(Reason, 1))
MESSAGE_REASONS = frozenset(reason for reason in Reason if CODE[reason] >= CODE[Reason.MALFORMED])

# The cause reported for a message that yields no reading.
CAUSES = {
    Reason.BAD_TIME: "the timestamp is invalid or outside 1970-2199; see time_unit and time_format",
    Reason.BAD_NAME: "the channel name is missing or not UTF-8; see fields.channel",
    Reason.NAME_TOO_LONG: "a name is longer than bounds.name_length",
    Reason.UNKNOWN_ALIAS: "no birth in this partition declared its aliases; request a rebirth",
    Reason.TOO_LARGE: "the message exceeds bounds.message_bytes, or has too many fields",
    Reason.TOO_DEEP: "the message is nested more than 32 levels deep",
    Reason.NO_READINGS: "the expected path has no value; see format and fields.value",
}

# By format, the setting that most often separates two sensors that were given one name.
COLLISION_SETTINGS = {
    "opc-ua": "fields.asset, such as '{$key}/{Messages.DataSetWriterId}'",
    "senml": "fields.channel, such as '{bn}{n}/{u}'",
    "telegraf-json": "fields.asset or fields.channel, or json_timestamp_units in Telegraf",
    "influx": "fields.asset or fields.channel, such as '{tags.id}/{$field}'",
    **dict.fromkeys(("sparkplug", "sparkplug-json"), "channels.group, or unique edge node ids"),
    "file": "--asset-column, --channel-column or --path-pattern (for messages, files.fields)",
}


def describe_name_collision(source_format: str = "") -> str:
    """Explain the grid's reason `name_collision`, for a topic's format or for "file"."""
    setting = COLLISION_SETTINGS.get(source_format, "fields.asset or fields.channel")
    return (
        "one channel has different values at one time, which is probably a name collision between"
        f" two sensors or machines; separate them with {setting}, or use finer timestamps"
    )


class RejectedError(Exception):
    """Unusable input. The message is the cause, and never quotes the input."""

    def __init__(self, reason: Reason, cause: str = "") -> None:
        super().__init__(cause)
        self.reason = reason


class RetryLaterError(Exception):
    """A dependency is unavailable. No record has been consumed."""
