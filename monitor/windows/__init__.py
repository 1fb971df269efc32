"""The reference and test windows, and the statistics defined on them."""
