"""Matches configured receivers with their existing queues, after a reload or a restart."""

from collections.abc import Callable, Mapping
from hashlib import blake2b

from msgspec.structs import replace

from monitor.config.delivery import BaseReceiver, PagerDutyReceiver, name_receivers


def hash_destination(receiver: BaseReceiver) -> str:
    """Identify where a receiver sends, without storing its secrets."""
    key = receiver.routing_key.get_value() if isinstance(receiver, PagerDutyReceiver) else ""
    identity = repr((receiver.type, receiver.url.get_value().strip(), key.strip()))
    return blake2b(identity.encode(), digest_size=16).hexdigest()


def match_queues(
    receivers: Mapping[str, BaseReceiver], destinations: Mapping[str, str]
) -> dict[str, str]:
    """Map receiver names to queue names. `destinations` has the hash of each queue's receiver.

    A queue follows its destination through a rename or a reordering, and its name through a
    change of URL.
    """
    hashes = {name: hash_destination(receiver) for name, receiver in receivers.items()}
    unnamed = name_receivers(replace(receiver, name=None) for receiver in receivers.values())
    default_names = dict(zip(receivers, unnamed, strict=True))
    rules: list[Callable[[str, str], bool]] = [
        lambda name, queue: name == queue and hashes[name] == destinations[queue],
        lambda name, queue: hashes[name] == destinations[queue],
        lambda name, queue: name == queue,
        lambda name, queue: default_names[name] == queue,
    ]
    matches: dict[str, str] = {}
    for rule in rules:
        for name in receivers:
            for queue in destinations:
                if name not in matches and queue not in matches.values() and rule(name, queue):
                    matches[name] = queue
    return matches
