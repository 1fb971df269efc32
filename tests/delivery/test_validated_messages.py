import json

import numpy as np
import pytest

from monitor.delivery.topics import encode_validated_rows
from monitor.model.times import SECOND
from monitor.model.validated import Quality, ValidatedRows


@pytest.mark.parametrize("name", ["flow", 'a,"b":%s}\\', "débit\n"])
def test_each_row_is_a_json_message_with_its_names_as_text(name):
    values = np.array([[1.25, np.nan], [-1e-30, 7.0], [3.0, 8.0]])
    quality = np.array([[Quality.GOOD, Quality.BAD], *2 * [[Quality.ESTIMATED, Quality.GOOD]]])
    times = np.array([1, 2, 3]) * SECOND // 2
    rows = ValidatedRows(name, (name, "z"), times, values, values, quality.astype(np.uint8))
    assert [json.loads(message.value) for message in encode_validated_rows([rows])] == [
        {
            "timestamp": time,
            "asset": name,
            "values": {name: first, "z": second},
            "quality": dict(zip((name, "z"), qualities, strict=True)),
        }
        for time, first, second, *qualities in [
            (0.5, 1.25, None, "good", "bad"),
            (1.0, -1e-30, 7.0, "estimated", "good"),
            (1.5, 3.0, 8.0, "estimated", "good"),
        ]
    ]
