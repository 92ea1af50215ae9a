"""The errors that users are meant to see, each with its exit status."""


class TrajlakeError(Exception):
    """A failure whose message is complete without a stack trace."""

    exit_status = 1


class InputError(TrajlakeError):
    """Bad input or settings. The message names the cause and the way out."""

    exit_status = 2


class HeldBack(TrajlakeError):
    """A safety check kept a result from being published."""

    exit_status = 3
