"""The one exception that is shown as a message, with no traceback."""


class InputError(ValueError):
    """A fault in the user's settings or data. The message names the cause and the remedy."""


class DivergedError(InputError):
    def __init__(self) -> None:
        super().__init__("A student diverged: its scores are not finite. Lower its learning_rate.")
