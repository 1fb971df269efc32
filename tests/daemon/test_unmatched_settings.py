import html

from monitor.sources.native import encode_native_messages
from monitor.sources.simulator import Plant


def test_status_page_lists_settings_that_match_nothing(kafka, replica, webhook):
    topic = kafka.create_topic()
    messages = encode_native_messages(Plant(1).read_batch(300))
    kafka.produce_messages(
        topic, [{"key": message.key, "value": message.value} for message in messages]
    )
    monitor = replica(
        {
            "kafka": {"bootstrap_servers": [kafka.address], "topics": [{"name": topic}]},
            "receivers": [{"type": "webhook", "url": webhook.url, "assets": ["pupm-1"]}],
            "channels": {"exclude": ["flow", "<b>"]},
        }
    ).start()
    monitor.wait_until(lambda: "pupm-1" in monitor.get("/")[1], "the route to be listed")
    page = monitor.get("/")[1]
    assert "did you mean 'pump-1'?" in html.unescape(page)
    assert "&lt;b&gt;" in page
    assert "channels.exclude: 'flow'" not in html.unescape(page)
    assert monitor.get("/readyz") == (200, "ok\n")
