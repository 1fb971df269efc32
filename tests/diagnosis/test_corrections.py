from monitor.diagnosis.corrections import MAX_MASKS_PER_CHANNEL, Correction, CorrectionSet


def test_a_channel_past_the_limit_loses_its_shortest_and_oldest_mask():
    corrections, kept = CorrectionSet(), [Correction("a", 0, 50), Correction("a", 60, 61, 2.5)]
    corrections.add_corrections(*kept, Correction("b", 0, 1))
    ramps = [Correction("a", 100 * index, 100 * index + 9) for index in range(1, 70)]
    for ramp in ramps:
        corrections.add_corrections(ramp)
    assert corrections.get_corrections("a") == kept + ramps[1 - MAX_MASKS_PER_CHANNEL :]
    assert corrections.get_corrections("b") == [Correction("b", 0, 1)]


def test_the_table_follows_the_requested_columns():
    corrections = CorrectionSet()
    corrections.add_corrections(Correction("a", 1, 2, 0.5), Correction("b", 3, 4, 1.5))
    earlier = corrections.get_table(("a", "b"))
    assert corrections.get_table(("c", "b")).tolist() == [(1, 3, 4, 1.5)]
    assert corrections.get_table(("b", "a")).tolist() == [(1, 1, 2, 0.5), (0, 3, 4, 1.5)]
    assert earlier.tolist() == [(0, 1, 2, 0.5), (1, 3, 4, 1.5)]
    corrections.retain_channels({"b"})
    restored = CorrectionSet()
    restored.restore(corrections.save())
    assert restored.get_table(("a", "b")).tolist() == [(1, 3, 4, 1.5)]
