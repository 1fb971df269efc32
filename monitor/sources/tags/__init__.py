"""Proposes assets, roles and peer groups for flat tags, from their names and readings."""
