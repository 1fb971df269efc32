"""Puts readings into evenly spaced rows."""
