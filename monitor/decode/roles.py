"""The names that exports and gateways use for each role of a column or field."""

import re
from collections.abc import Iterable
from enum import Enum
from functools import cache, lru_cache

from monitor.config.names import normalize_unicode

BRACKETED = re.compile(r"\(.*\)|\[.*\]")
TIME_SUFFIX = "(utc|local|s|sec|seconds|ms|us|ns|min|h)?"
NUMERIC_TYPE = "(float|double|dbl|real|numeric|num|analog|int|integer|long|bool|boolean|discrete)"

# These match a part of a name as it is written, because they depend on its case or separators.
TIME_KEY = re.compile(r"(?i:time|date|stamp)[^.]*$|(_at|At|origin)$")
TIME_WORD_SUFFIX = re.compile(r"(^|[\s_.:/-]+)(time(stamp)?|date(time)?)$", re.IGNORECASE)
ID_NAME = re.compile(r"(?i:[\W_]id)$|[a-z]I[dD]$")
QUALITY_OF_COLUMN = re.compile(
    r"(?i)(.+?)[\s_.:/(\[-]*(quality|status(code)?|valid(ity)?|confidence|flag|qc?)[)\]]?$"
)


class Role(Enum):
    """Regular expressions for normalized names, most likely first.

    A `_HINT` name may also be a sensor's, so the contents must confirm it.
    """

    TIME = tuple(
        name + TIME_SUFFIX
        for name in (
            *("timestamp", "datetime", "tstamp", "timestring", "dateandtime", "sourcetimestamp"),
            *("eventtime", "sampletime", "time", "ts", "epoch", "unixtime", "unix", "date"),
            *("zeitstempel", "zeit", "uhrzeit", "datum", "horodatage", "heure", "fecha", "hora"),
            *("lastupdated", "lastchanged", "measuredat", "timeint", "timestr"),
        )
    )
    TIME_HINT = ("t", "seconds", "elapsed(time)?", "utc", "xvalue")
    DATE_PARTS = ("year", "month", "day", "doy|dayofyear")
    TIME_PARTS = ("hour", "minute", "second")
    MILLISECONDS = ("millitm", "milliseconds?", "millis", "msec", "ms")
    ZONE = (".*(timezone|zeitzone|(utc|gmt|tz)offset).*", ".*tz(cd|id|name)")
    ZONE_HINT = ("tz", "zone", "offset")
    ASSET = (
        *("asset(name)?", "assetid"),
        *("(machine|device|equipment)(name)?", "(machine|device|equipment)id"),
    )
    ASSET_HINT = (
        *("unitid", "turbine(id)?", "station(name|id)?"),
        *("sensor(name|id)?", "nodeid", "entityid"),
    )
    SOURCE_HINT = ("unit", "line", "host", "node", "name", "id")
    CHANNEL = (
        *("channel(name)?", "tag(name|path)?", "varname", "key", "entityid"),
        *("(signal|variable|metric|parameter)(name)?", "(tag|channel|signal|metric)(id|index)"),
    )
    CHANNEL_HINT = (
        *("sensor(name)?", "sensorid", "(measure|resource)name", "(data)?point(name|id)?"),
        *("field", "path", "topic", "item(name|id)?", "name", "nodeid", "id"),
    )
    VALUE = (
        *("value", "varvalue", "val", "reading"),
        f"{NUMERIC_TYPE}(value|val|v)|(measure)?value{NUMERIC_TYPE}",
    )
    VALUE_HINT = (
        *("v", "state", "payload", "(mess)?wert", "valeur", "valor"),
        "(value)?(avg|average|mean)",
    )
    AGGREGATE = ("(value)?(min(imum)?|max(imum)?|count|stddev)",)
    QUALITY = (
        *("opcquality", "i?quality(code)?|qualit(ät|é)", "dataquality"),
        *("qualitydetail", "dataintegrity", "validity", "statuscode"),
    )
    QUALITY_HINT = ("status", r"sts\d*", "q", "success", "(is)?(good|valid)")
    CONFIDENCE = ("confidence", "percentgood")
    ATTRIBUTE = (
        "(eng|engineering)?units?",
        "uom",
        "description",
        "comment",
        "marker",
        "datatype",
        r"\w*flags",
    )
    METADATA = (
        *("lat(itude)?", "lon(gitude)?|lng", "elevation", "altitude"),
        *("(firmware|fw|software|sw)?version|firmware", "serial"),
        "(site|station|serial)(no|number)",
    )
    ROW_NUMBER = (
        *("", "index", "unnamed0", "row", "rownumber", "no", "nr", "id", "indexlevel0"),
        "record|seqno|number|entryid",
    )
    # The columns of a maintenance log. These are narrower: a `key` or an `id` there is a ticket's.
    LOG_ASSET = ("asset", "machine", "equipment")
    LOG_CHANNEL = ("channel", "sensor", "tag")
    LOG_START = ("start(time|date)?", "begin", "from")
    LOG_END = ("end(time|date)?", "stop", "to", "until")
    LOG_ZONE = ("timezone", "tz", "utcoffset")


@lru_cache(maxsize=2**14)
def normalize_name(name: str) -> str:
    """Remove case, character width, punctuation and any bracketed unit."""
    return re.sub(r"[\W_]", "", BRACKETED.sub("", normalize_unicode(name)).casefold())


def has_role(name: str, *roles: Role) -> bool:
    return not _get_ranks(name).keys().isdisjoint(roles)


def find_by_role(names: Iterable[str], *roles: Role) -> list[str]:
    """Return the `names` that have one of `roles`, most likely first."""
    ranks = {name: by_role for name in names if (by_role := _get_ranks(name))}
    matches = (
        (i, by_role[role], name)
        for name, by_role in ranks.items()
        for i, role in enumerate(roles)
        if role in by_role
    )
    return list(dict.fromkeys(match[2] for match in sorted(matches, key=lambda match: match[:2])))


@lru_cache(maxsize=2**16)
def _get_ranks(name: str) -> dict[Role, int]:
    """Return, for each role of `name`, the index of the first pattern that it matches."""
    normalized = normalize_name(name)
    matches = ((role, pattern.fullmatch(normalized)) for role, pattern in _compile_roles())
    return {role: int(str(match.lastgroup)[1:]) for role, match in matches if match}


@cache
def _compile_roles() -> list[tuple[Role, re.Pattern[str]]]:
    return [
        (role, re.compile("|".join(f"(?P<r{i}>{name})" for i, name in enumerate(role.value))))
        for role in Role
    ]
