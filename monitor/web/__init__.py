"""The HTTP server, the status page and the actions API."""
