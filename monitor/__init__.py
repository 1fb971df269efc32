"""Learns how a machine's sensors move together, and says which one went wrong."""
