"""The exceptions that a command shows as a message, with no traceback."""


class InputError(ValueError):
    """A fault in the user's settings or data. The message names the cause and the remedy."""


class MissingExtraError(ImportError):
    """A part of the install is missing. The message names it, and how to install it."""


class DivergedError(InputError):
    """A student's scores stopped being finite."""

    def __init__(self) -> None:
        super().__init__("A student diverged: its scores are not finite. Lower its learning_rate.")
