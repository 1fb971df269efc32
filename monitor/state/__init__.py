"""Checkpoints and their stores."""
