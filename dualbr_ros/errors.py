"""The error that bad input raises."""


class InputError(ValueError):
    """Something the user gave us cannot be used. The message is one line that names the cause."""
