"""The error that bad input raises."""

BAD_INPUT = 2  # the exit status of a command or node that cannot work with what it was given


class InputError(ValueError):
    """Something the user gave us cannot be used. The message is one line that names the cause."""
