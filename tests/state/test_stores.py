import os
import uuid

import pytest
from aiokafka.admin import AIOKafkaAdminClient

from monitor.config.kafka import KafkaSettings
from monitor.model.errors import InputError
from monitor.sources.kafka.admin import SourceError
from monitor.state.directory import DirectoryStore
from monitor.state.format import MAGIC, PREAMBLE, VERSION
from monitor.state.store import Label
from monitor.state.topic import REQUIRED_CONFIG, RING_SIZE, SEGMENT_CONFIG, TopicStore
from tests.daemon.in_process import InProcessReplica


@pytest.fixture
async def open_topic_store(kafka):
    admin, stores = AIOKafkaAdminClient(bootstrap_servers=kafka.address), []
    await admin.start()
    shared = f"state-{uuid.uuid4().hex}"

    async def open_new_store(group="group", topic=shared):
        stores.append(TopicStore(KafkaSettings((kafka.address,), group_id=group), topic))
        await stores[-1].open(admin)
        return stores[-1]

    yield open_new_store
    for store in stores:
        await store.close()
    await admin.close()


@pytest.fixture
def open_directory_store(tmp_path):
    async def open_new_store():
        return DirectoryStore(tmp_path)

    return open_new_store


@pytest.fixture(params=["directory", "topic"])
def open_store(request):
    return request.getfixturevalue(f"open_{request.param}_store")


async def stage_parts(store, label, *parts):
    async def iterate_frames():
        for part in parts:
            yield part

    await store.stage_checkpoint(label, iterate_frames())


async def write_parts(store, label, *parts):
    await stage_parts(store, label, *parts)
    await store.publish_checkpoint(label)


async def read_bytes(store, label):
    await store.read_catalog()
    return b"".join([chunk async for chunk in store.read(label)])


async def test_large_checkpoint_is_visible_only_once_published(open_store):
    writer, reader, label = await open_store(), await open_store(), Label(1, 1, (0, 70))
    parts = [os.urandom(size) for size in (10, 2_500_000, 900_000)]
    await stage_parts(writer, label, *parts)
    assert (await reader.read_catalog()).labels == []
    await writer.publish_checkpoint(label)
    assert (await reader.read_catalog()).list_covering([70]) == [label]
    assert await read_bytes(reader, label) == b"".join(parts)
    await reader.discard_checkpoint(label)
    assert (await writer.read_catalog()).labels == []


async def test_old_checkpoints_are_deleted_but_each_slot_keeps_a_fallback(open_store):
    store, other = await open_store(), Label(1, 1, (1,))
    await write_parts(store, other, b"other")
    for sequence in range(1, 10):
        await write_parts(store, Label(1, sequence, (0,)), b"%d" % sequence)
    kept = (await store.read_catalog()).list_covering([0])
    assert 2 <= len(kept) <= RING_SIZE
    assert [await read_bytes(store, label) for label in [*kept[:2], other]] == [
        b"9",
        b"8",
        b"other",
    ]


async def test_claim_fences_the_old_owner_even_if_its_write_is_later(open_store):
    old, new = await open_store(), await open_store()
    await old.claim_slots([0, 1], 5)
    late = (await old.read_catalog()).get_next_label((0,), 5)
    await write_parts(old, late, b"first")
    late = (await old.read_catalog()).get_next_label((0,), 5)
    epoch = (await new.read_catalog()).get_next_epoch()
    await new.claim_slots([0], epoch)
    fresh = (await new.read_catalog()).get_next_label((0,), epoch)
    await write_parts(new, fresh, b"fresh")
    await write_parts(old, late, b"late")
    catalog = await old.read_catalog()
    assert (catalog.is_fenced([0], 5), catalog.is_fenced([1], 5)) == (True, False)
    assert await read_bytes(new, catalog.list_covering([0])[0]) == b"fresh"


async def test_newer_format_stops_the_start_and_is_kept(open_store):
    label, data = Label(1, 1, (0,)), PREAMBLE.pack(MAGIC, VERSION + 1, VERSION + 1) + b"unknown"
    await write_parts(await open_store(), label, data)
    for _ in range(RING_SIZE + 1):  # As a supervisor restarts the process.
        replica = InProcessReplica(await open_store(), {})
        with pytest.raises(InputError, match=f"format {VERSION + 1}, written by a newer"):
            await replica.acquire_slots(0)
        await replica.checkpoints.save_changed()
    store = await open_store()
    assert (await store.read_catalog()).labels == [label]
    assert await read_bytes(store, label) == data


async def test_groups_that_share_a_topic_are_separate(open_topic_store):
    one, other = await open_topic_store("plant"), await open_topic_store("plant/checkpoint")
    await write_parts(other, Label(1, 1, (0,)), b"other")
    assert (await one.read_catalog()).labels == []


async def test_topic_without_compaction_is_refused(kafka, open_topic_store):
    with pytest.raises(InputError, match=r"cleanup\.policy=compact"):
        await open_topic_store(topic=kafka.create_topic(partitions=2))


async def test_chunks_fit_the_message_limit_of_the_topic(kafka, open_topic_store):
    config = {"cleanup.policy": "compact", "max.message.bytes": "50000"}
    store = await open_topic_store(topic=kafka.create_topic(partitions=2, config=config))
    label, data = Label(1, 1, (0,)), os.urandom(200_000)
    await write_parts(store, label, data)
    assert await read_bytes(store, label) == data


async def test_topic_is_created_without_refused_segment_settings(open_topic_store, monkeypatch):
    monkeypatch.setitem(SEGMENT_CONFIG, "segment.bytes", "1")
    assert (await open_topic_store()).info.partition_count == 4


async def test_refused_creation_gives_the_reason_of_the_broker(open_topic_store, monkeypatch):
    monkeypatch.setitem(REQUIRED_CONFIG, "cleanup.policy", "unknown")
    with pytest.raises(SourceError, match="InvalidConfigurationError: Invalid value unknown"):
        await open_topic_store()


def test_directory_that_cannot_be_created_names_the_setting(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"state\.directory"):
        DirectoryStore(tmp_path / "file" / "state")
