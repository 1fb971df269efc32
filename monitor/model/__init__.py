"""Data types shared by the pipeline stages."""
