"""A small healthy process, for the tests of process detectors and of evaluation."""

import numpy as np
from msgspec import msgpack

from monitor.model.readings import Cell
from monitor.model.times import SECOND
from monitor.state.format import pack_array, unpack_array
from monitor.windows.history import RowBlock

NAMES = ("flow", "pressure", "current", "speed", "level", "heat")
START = 1_767_225_600


def generate_healthy_rows(rows, channels=6, seed=0):
    """Two latent factors drive every channel. The loadings do not depend on `seed`."""
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(rows, 2))
    for row in range(1, rows):
        factors[row] += 0.7 * factors[row - 1]
    angles = np.linspace(0, np.pi, channels, endpoint=False)
    signals = factors @ np.array([np.cos(angles), np.sin(angles)])
    return 50 + signals + 0.2 * rng.normal(size=(rows, channels))


def to_row_block(values):
    missing, times = np.isnan(values), (START + np.arange(len(values))) * SECOND
    cells = (missing * Cell.MISSING).astype(np.uint8)
    return RowBlock(values, cells, times, np.ones(len(values), bool))


def write_csv(path, values, names=NAMES, first=0, **columns):
    lines = [",".join(["timestamp", *columns, *names])]
    for row, cells in enumerate(values.tolist()):
        extra = [column[row] for column in columns.values()]
        lines.append(",".join(map(str, [START + first + row, *extra, *cells])).replace("nan", ""))
    path.write_text("\n".join(lines) + "\n")
    return path


def round_trip_state(state):
    """Return `state` after checkpoint encoding and decoding, and its encoded size."""
    data = msgpack.encode(state, enc_hook=pack_array)
    return msgpack.decode(data, ext_hook=unpack_array), len(data)
