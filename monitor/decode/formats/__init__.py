"""A scanner or a decoder for each message format."""
