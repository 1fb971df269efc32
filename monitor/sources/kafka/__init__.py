"""Kafka as a source of readings."""
