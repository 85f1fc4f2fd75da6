"""The failures that Warden expects, as opposed to its bugs."""


class WardenError(Exception):
    """Shown to the user as a cause and a fix, with no traceback. Never quotes a secret."""

    exit_code = 125

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
