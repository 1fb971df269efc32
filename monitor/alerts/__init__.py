"""The life cycle of an alert."""
