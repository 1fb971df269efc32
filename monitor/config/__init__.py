"""Settings: one module per section, gathered in `root` and read by `load`."""
