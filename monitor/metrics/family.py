"""Series that are rendered from snapshots at each scrape, so that none becomes stale.

They are written as text here, since the client library's object per sample would make a scrape
of a large plant ten times slower.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from math import isfinite

import numpy as np
from msgspec import json

PREFIX = "sensor_monitor_"


def format_labels(**labels: str) -> str:
    return ",".join(map(format_label, labels, labels.values()))


@lru_cache(maxsize=2**14)
def format_label(name: str, value: str) -> str:
    return f'{name}="{_escape_label_value(value)}"'


def _escape_label_value(value: str) -> str:
    return value.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")


@dataclass(frozen=True, slots=True)
class Family:
    name: str
    help: str

    def render_samples(self, samples: Iterable[tuple[str, float]]) -> str:
        """Render (labels, value) pairs in the text format, omitting non-finite values."""
        name = PREFIX + self.name
        lines = [f"{name}{{{labels}}} {value}\n" for labels, value in samples if isfinite(value)]
        return self._render_header() + "".join(lines)

    def render_array(self, labels: Sequence[str], values: np.ndarray) -> str:
        """Like `render_samples`, but several times faster for many samples."""
        return self.render_columns(labels, {"": values})

    def render_columns(self, labels: Sequence[str], columns: Mapping[str, np.ndarray]) -> str:
        """Render a sample per row and column. A column's key is appended to each row's `labels`."""
        texts = [self._render_header()]
        for suffix, values in columns.items():
            is_finite = np.isfinite(values)
            if count := np.count_nonzero(is_finite):
                pieces = [f"\n{PREFIX}{self.name}{{", "", f"{suffix}}} ", ""] * count
                pieces[1::4] = labels if is_finite.all() else compress(labels, is_finite.tolist())
                pieces[3::4] = json.encode(values[is_finite].tolist())[1:-1].decode().split(",")
                pieces[0] = pieces[0].lstrip()
                texts += "".join(pieces), "\n"
        return "".join(texts)

    def _render_header(self) -> str:
        name = PREFIX + self.name
        kind = "counter" if name.endswith("_total") else "gauge"
        return f"# HELP {name} {self.help}\n# TYPE {name} {kind}\n"
