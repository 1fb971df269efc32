"""The declarations of Sparkplug births, which are needed to decode later messages."""

import itertools
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from monitor.decode.records import Record
from monitor.model.state import State, Stateful

MQTT_TOPIC = re.compile(r"spBv1\.0/([^/]+)/([ND])(BIRTH|DATA|DEATH|CMD)/([^/]+)(?:/([^/]+))?")
MAX_TOPIC_BYTES = 2048
MAX_BYTES = 2**27
BYTES_PER_ENTRY = 200

_serials = itertools.count()


class Address(NamedTuple):
    verb: str
    node: str = ""  # Includes its group.
    asset: str = ""  # The node, or one of its devices.

    @property
    def is_control(self) -> bool:
        return self.verb in ("CMD", "STATE")


@lru_cache(2**14)
def parse_address(topic: bytes) -> Address | None:
    text = topic.decode(errors="replace")
    if text.startswith(("spBv1.0/STATE/", "STATE/")):
        return Address("STATE")
    match = MQTT_TOPIC.fullmatch(text)
    if not match or (match[2] == "D") != bool(match[5]):
        return None
    node = f"{match[1]}/{match[4]}"
    return Address(match[3], node, f"{node}/{match[5]}" if match[5] else node)


def get_address(record: Record) -> Address | None:
    """A bridge keeps the MQTT topic in the key, or in a header of any name."""
    key = record.key
    if key and len(key) <= MAX_TOPIC_BYTES and (address := parse_address(key)):
        return address
    texts = (text for _, text in record.headers if text and len(text) <= MAX_TOPIC_BYTES)
    return next(filter(None, map(parse_address, texts)), None)


@dataclass(slots=True)
class Birth:
    """Empty for an asset whose birth has not been seen."""

    asset: str
    datatypes: dict[str, int] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)  # By alias.
    session: int | None = None  # bdSeq, which the matching death repeats.
    clock_lead: int = 0  # How far the node's clock was ahead of Kafka's.
    is_alive: bool = True
    serial: int = field(default_factory=lambda: next(_serials) % 2**31)

    def estimate_bytes(self) -> int:
        return sum(BYTES_PER_ENTRY + len(name) for name in (self.asset, *self.datatypes)) + (
            BYTES_PER_ENTRY * len(self.names)
        )


class BirthRegistry(Stateful):
    """Past MAX_BYTES, the node with the oldest birth is evicted."""

    def __init__(self) -> None:
        self.by_asset: dict[str, Birth] = {}
        self._nodes: dict[str, list[str]] = {}
        self._bytes = 0

    def get_node_births(self, node: str) -> list[Birth]:
        return [self.by_asset[asset] for asset in self._nodes.get(node, ())]

    def add_birth(self, node: str, birth: Birth) -> Birth:
        if old := self.by_asset.get(birth.asset):
            self._bytes -= old.estimate_bytes()
        else:
            self._nodes.setdefault(node, []).append(birth.asset)
        self.by_asset[birth.asset] = birth
        self._bytes += birth.estimate_bytes()
        while self._bytes > MAX_BYTES:
            self.remove_node(next(iter(self._nodes)))
        return birth

    def remove_node(self, node: str) -> None:
        self._bytes -= sum(
            self.by_asset.pop(asset).estimate_bytes() for asset in self._nodes.pop(node, ())
        )

    def save(self) -> State:
        return {
            node: [_serialize_birth(birth) for birth in self.get_node_births(node)]
            for node in self._nodes
        }

    def restore(self, state: State) -> None:
        for node in list(self._nodes):
            self.remove_node(node)
        for node, births in state.items():
            for saved in births:
                self.add_birth(node, Birth(**saved | {"names": dict(saved["names"])}))


def _serialize_birth(birth: Birth) -> State:
    return {
        "asset": birth.asset,
        "datatypes": dict(birth.datatypes),
        "names": [list(pair) for pair in birth.names.items()],
        "session": birth.session,
        "clock_lead": birth.clock_lead,
        "is_alive": birth.is_alive,
    }
