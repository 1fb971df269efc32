from monitor.sources.kafka.splits import (
    CONFIRMATION_ROUNDS,
    MAX_CONFIRMATION_SECONDS,
    SplitDetector,
)

OTHER_PARTITION = "plant", 1
FANS = {f"fan-{number}": [OTHER_PARTITION] for number in range(1000)}


def commit_after_poll(detector, assets):
    detector.record_poll()
    return detector.build_metadata(assets, [OTHER_PARTITION])


def test_shared_asset_is_found_among_more_than_one_commit_holds():
    other, own = SplitDetector(), SplitDetector()
    for _ in range(8):
        metadata = commit_after_poll(other, FANS)
        assert len(metadata[OTHER_PARTITION]) < 1024
        own.compare_assets([*(f"pump-{number}" for number in range(1000)), "fan-998"], metadata, 0)
    assert list(own.split_assets) == ["fan-998"]


def test_new_asset_is_in_the_next_commit():
    other, own = SplitDetector(), SplitDetector()
    other.select_unconfirmed(["fan-998"], 0)
    own.compare_assets(["fan-998"], commit_after_poll(other, FANS), 0)
    assert list(own.split_assets) == ["fan-998"]


def test_split_asset_waits_unless_repartitioning_fails():
    other, own, assets = SplitDetector(), SplitDetector(), ["pump", "fan"]
    for _ in range(CONFIRMATION_ROUNDS):
        assert own.select_unconfirmed(assets, 0) == {"pump", "fan"}
        own.compare_assets(assets, commit_after_poll(other, {"fan": [OTHER_PARTITION]}), 0)
    assert own.select_unconfirmed(assets, 60) == {"fan"}
    own.has_failed_to_repartition = True
    assert own.select_unconfirmed(assets, 60) == set()


def test_new_asset_waits_for_a_replica_that_commits_but_has_not_polled():
    other, own = SplitDetector(), SplitDetector()
    for second in range(MAX_CONFIRMATION_SECONDS):
        assert own.select_unconfirmed(["pump"], second) == {"pump"}
        own.compare_assets(["pump"], other.build_metadata({}, [OTHER_PARTITION]), second)
    assert own.select_unconfirmed(["pump"], MAX_CONFIRMATION_SECONDS) == set()
