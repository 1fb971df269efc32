"""Holds rows in memory, and compresses old ones without loss."""
