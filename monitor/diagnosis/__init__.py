"""Isolates the faulty channels, classifies each fault, and writes the alert's summary."""
