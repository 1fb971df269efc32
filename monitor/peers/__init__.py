"""Peer groups: identical machines that are compared with each other at the same time."""
