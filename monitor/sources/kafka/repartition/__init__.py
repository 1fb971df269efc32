"""Re-keys decoded readings through an internal topic, so that each asset has one owner.

The owner of a source partition *forwards* its readings to the partition of the repartition topic
that their routing key hashes to. That partition's *inbox* restores their order for the engine.
Delivery is at least once: an inbox drops duplicates by source offset.
"""
