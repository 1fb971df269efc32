"""Detects assets whose readings reach two replicas.

Each replica lists the assets that it has seen on a partition, as short hashes, in the metadata of
that partition's committed offset. It looks for its own assets in the other replicas' metadata. A
new asset is not scored until every other replica has polled and committed again, which a counter
before the hashes shows.
"""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from hashlib import blake2b

from monitor.sources.kafka.merge import Partition

HASH_LENGTH = 8
HASHES_PER_COMMIT = 127  # Event Hubs accepts 1,024 bytes of metadata. The rest follow in rotation.
COUNTER_LENGTH = 2
# The first changes of a counter may come from polls that began before the asset appeared.
CONFIRMATION_ROUNDS = 3
MAX_CONFIRMATION_SECONDS = 300  # In case commits fail. A replica this slow leaves the group.
SPLIT_EXPIRY_SECONDS = 120


@lru_cache(maxsize=2**15)
def _hash_asset(asset: str) -> str:
    name = asset.encode(errors="replace")
    return b64encode(blake2b(name, digest_size=HASH_LENGTH * 3 // 4).digest()).decode()


class SplitDetector:
    def __init__(self) -> None:
        self.split_assets: dict[str, float] = {}  # With the time of the latest evidence.
        self.has_failed_to_repartition = False  # Split assets are then scored in part.
        # The time and the round, for the assets that have not been scored yet.
        self._first_seen: dict[str, tuple[float, int]] = {}
        self._round = 0  # Advances once the counters of all other partitions have changed.
        self._round_counters: dict[Partition, str] = {}
        self._counter = self._page_index = 0
        self._has_polled = False

    def record_poll(self) -> None:
        """Record that the assets of each owned partition are known as of a new poll."""
        self._has_polled = True

    def select_unconfirmed(self, unscored_assets: Iterable[str], now: float) -> set[str]:
        """Return those of `unscored_assets` whose readings must still wait."""
        start = now, self._round
        self._first_seen = {name: self._first_seen.get(name, start) for name in unscored_assets}
        return {name for name in self._first_seen if not self._is_confirmed(name, now)}

    def _is_confirmed(self, asset: str, now: float) -> bool:
        start_time, start_round = self._first_seen[asset]
        if now - start_time >= MAX_CONFIRMATION_SECONDS:
            return True
        if asset in self.split_assets:
            return self.has_failed_to_repartition
        return self._round - start_round >= CONFIRMATION_ROUNDS

    def build_metadata(
        self, assets: Mapping[str, Collection[Partition]], owned: Collection[Partition]
    ) -> dict[Partition, str]:
        """New assets have a page of their own, so that they are listed without delay."""
        new_hashes: dict[Partition, list[str]] = defaultdict(list)
        old_hashes: dict[Partition, list[str]] = defaultdict(list)
        for asset, partitions in assets.items():
            hashes = new_hashes if asset in self._first_seen else old_hashes
            for partition in partitions:
                hashes[partition].append(_hash_asset(asset))
        self._page_index += 1
        self._counter = (self._counter + self._has_polled) % 16**COUNTER_LENGTH
        self._has_polled, metadata = False, {}
        for partition in owned:
            page = self._select_page(new_hashes[partition], HASHES_PER_COMMIT - 1)
            page += self._select_page(old_hashes[partition], HASHES_PER_COMMIT - len(page))
            metadata[partition] = f"{self._counter:0{COUNTER_LENGTH}x}{''.join(page)}"
        return metadata

    def _select_page(self, hashes: list[str], size: int) -> list[str]:
        page_count = -(-len(hashes) // size) or 1
        return hashes[self._page_index % page_count :: page_count]

    def compare_assets(
        self, assets: Iterable[str], other_metadata: Mapping[Partition, str], now: float
    ) -> None:
        """`other_metadata` has every partition of the other replicas, even without a commit."""
        counters = {partition: text[:COUNTER_LENGTH] for partition, text in other_metadata.items()}
        if all(value != self._round_counters.get(key, "") for key, value in counters.items()):
            self._round, self._round_counters = self._round + 1, counters
        other_hashes = {
            text[start : start + HASH_LENGTH]
            for text in other_metadata.values()
            for start in range(COUNTER_LENGTH, len(text), HASH_LENGTH)
        }
        shared = (name for name in assets if _hash_asset(name) in other_hashes)
        found = self.split_assets | dict.fromkeys(shared, now)
        self.split_assets = {
            name: timestamp
            for name, timestamp in found.items()
            if now - timestamp < SPLIT_EXPIRY_SECONDS
        }
