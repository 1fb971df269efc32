"""The long-running shell around the core."""
