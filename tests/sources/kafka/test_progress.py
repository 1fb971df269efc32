from monitor.sources.kafka.progress import FetchState, PartitionProgress


def test_watermark_trails_a_consumer_that_always_lags():
    progress = PartitionProgress(0, 0)
    for second in range(100):
        end = 10 * (second + 5)
        progress.record_poll(FetchState(10 * second, end, end, second), second, second)
    assert (progress.lag, progress.watermark) == (50, 94)


def test_open_transaction_stops_the_watermark_until_it_ends():
    progress = PartitionProgress(7, 0)
    progress.record_poll(FetchState(7, 7, 7, 0), 0, 0)
    for second in range(1, 30):
        progress.record_poll(FetchState(7, 7, 7 + second, second), second, second)
    assert (progress.lag, progress.watermark, progress.blocked_since) == (0, 0, 1)
    progress.record_poll(FetchState(40, 40, 40, 30), 30, 30)
    assert (progress.watermark, progress.blocked_since) == (30, None)


def test_watermark_needs_a_response():
    progress = PartitionProgress(7, 0)
    for second in range(30):
        progress.record_poll(FetchState(7, 7, 7, 0), second, second)
    assert (progress.watermark, progress.last_progress) == (0, 0)


def test_partition_that_a_full_response_omits_is_not_stuck():
    progress = PartitionProgress(0, 0)
    progress.record_poll(FetchState(0, 50, 50, 1), 1, 1, is_busy=True)
    progress.record_poll(FetchState(0, 50, 50, 2), 2, 2)
    assert (progress.lag, progress.last_progress) == (50, 1)


def test_request_time_is_that_of_the_previous_response():
    progress = PartitionProgress(0, 0)
    for second in (1, 2, 2):
        progress.record_poll(FetchState(0, 0, 0, second, 100 + second), second, second)
    assert progress.request_time == 101
