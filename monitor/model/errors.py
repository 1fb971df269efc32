"""The exception for errors that the user can correct."""


class InputError(Exception):
    """Invalid usage, config or input. The one-line message gives the cause and the remedy."""
